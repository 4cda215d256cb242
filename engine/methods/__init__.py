"""Unlearning methods. Each is one file in its family's folder, holding one function marked `@method`."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from engine.catalog import MethodInfo
from engine.data import Examples
from engine.digest import digest
from engine.ensemble import Ensemble
from engine.options import options_of
from engine.tasks import Task

Fidelity = Literal["reference", "reconstruction", "stand-in"]
Function = Callable[..., Iterator[None] | None]


@dataclass(frozen=True)
class Unlearning:
    """What a method works on. `models` starts as a copy of some originals, and is changed in place."""

    models: Ensemble
    forget: Examples
    retain: Examples
    task: Task


@dataclass(frozen=True)
class Method:
    info: MethodInfo
    function: Function


def method(fidelity: Fidelity, aliases: tuple[str, ...] = ()) -> Callable[[Function], Method]:
    """Declares a method. Its keyword arguments are its options, and `aliases` its names in papers.

    A generator with an `epochs` option must yield after each epoch, in the state that a run of just that
    many epochs would end in. A sweep then scores a list of epochs in one pass.
    """

    def declare(function: Function) -> Method:
        module, options = inspect.getmodule(function), options_of(function)
        assert module is not None
        info = MethodInfo(
            name=function.__name__.replace("_", "-"),
            family=module.__name__.split(".")[-2],
            fidelity=fidelity,
            about=inspect.getdoc(function) or "",
            options=options,
            aliases=aliases,
            version=digest(inspect.getsource(module))[:8],
            stops_at_any_epoch=inspect.isgeneratorfunction(function)
            and any(option.name == "epochs" for option in options),
        )
        return Method(info, function)

    return declare


@cache
def methods() -> dict[tuple[str, str], Method]:
    """By family and name."""
    found = {}
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, Method):
                found[value.info.family, value.info.name] = value
    return found
