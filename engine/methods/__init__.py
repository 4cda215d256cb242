"""Unlearning methods. Each is one file in its family's folder, holding one function marked `@method`."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Literal

from engine.config.catalog import MethodInfo, Need
from engine.config.options import Value, options_of
from engine.family.method import Method, MethodFunction
from engine.methods.versions import version_of

Fidelity = Literal["reference", "reconstruction", "stand-in"]


def method(
    fidelity: Fidelity,
    aliases: tuple[str, ...] = (),
    needs: tuple[Need, ...] = (),
    shares: str = "",
    variants: dict[str, dict[str, Value]] | None = None,
    **defaults: dict[str, Value],
) -> Callable[[MethodFunction], Method]:
    """Declares a method. Its keyword arguments are its options, and `aliases` its names in papers.

    `variants` has the names that stand for some settings, as in `{"NPO+": {"retain_weight": 1}}`.

    The function's defaults suit the `digits` MLP. `defaults` replaces them for other kinds of model, as in
    `resnet={"lr": 1e-4}`; each task's models say which kinds they are.

    A generator with an `epochs` option must yield after each epoch, in the state that a run of just that
    many epochs would end in. A sweep then scores a list of epochs in one pass. A language method that
    `shares` another option instead yields each of that option's values, in the state that the value gives.
    """

    def declare(function: MethodFunction) -> Method:
        module, options = inspect.getmodule(function), options_of(function)
        assert module is not None
        info = MethodInfo(
            name=function.__name__.replace("_", "-"),
            family=module.__name__.split(".")[-2],
            fidelity=fidelity,
            about=inspect.getdoc(function) or "",
            options=options,
            aliases=(*aliases, *(variants or ())),
            version="",  # `built_in` adds it, since it takes reading source files.
            stops_at_any_epoch=inspect.isgeneratorfunction(function)
            and not shares
            and any(option.name == "epochs" for option in options),
            needs=needs,
            defaults=defaults,
            shares=shares,
            variants=variants or {},
        )
        return Method(info, function)

    return declare


def methods() -> dict[tuple[str, str], Method]:
    """By family and name."""
    return {key: built_in(*key) for key in _declared()}


@cache
def built_in(family: str, name: str) -> Method:
    declared = _declared()[family, name]
    version = version_of(f"{family}/{name}", declared.function.__module__, declared.function.__name__)
    return replace(declared, info=replace(declared.info, version=version))


@cache
def _declared() -> dict[tuple[str, str], Method]:
    found = {}
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, Method):
                found[value.info.family, value.info.name] = value
    return found
