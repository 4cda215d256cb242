"""Unlearning methods. Each is one file in its family's folder, holding one function marked `@method`."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import torch
from torch import Tensor

from engine.config.catalog import MethodInfo, Need
from engine.config.options import Value, options_of
from engine.config.request import Setting
from engine.ensemble.data import Batch, Data, Examples, Subsets, choose
from engine.ensemble.models import Ensemble
from engine.ensemble.training import over
from engine.methods.versions import version_of
from engine.tasks import Task

Fidelity = Literal["reference", "reconstruction", "stand-in"]
Function = Callable[..., Iterator[float | None] | None]


@dataclass(frozen=True)
class ClassifierRun:
    """What a method works on. `models` starts as a copy of some originals, and is changed in place."""

    models: Ensemble
    forget: Examples
    retain: Examples
    task: Task
    classes: tuple[int, ...] = ()
    """The forgotten classes, if the forget set consists of whole ones."""
    prepared: Tensor | None = None
    """For a method that needs oracles or datamodels: forget examples, then retain ones × classes."""

    def over(self, data: Data, compute: Callable[[Batch], Tensor]) -> Tensor:
        return over(self.models, data, self.task.eval_size, compute)

    def logits(self, data: Data) -> Tensor:
        """The models' as they are now, members × examples × classes."""
        return self.over(data, lambda batch: self.models(batch.inputs))

    def mixture(self, retained: int, repeats: int = 1) -> Subsets:
        """The forget set, repeated, followed by each member's own sample of the retain set."""
        device, forgotten = self.forget.device, len(self.forget)
        forget = torch.arange(forgotten, device=device).repeat(len(self.models), repeats)
        retain = forgotten + choose(self.models.rngs, len(self.retain), retained, device)
        return Subsets(self.forget + self.retain, torch.cat([forget, retain], 1))


@dataclass(frozen=True)
class Method:
    info: MethodInfo
    function: Function

    def states(self, run: object, setting: Setting, also: Collection[Value] = ()) -> Iterator[Setting]:
        """Runs it, and yields each setting whose result the models then hold: this one last.

        Those before it have the values in `also` for the shared option.
        """
        shared, states = self.info.shared_option, self.function(run, **setting)
        for epoch, state in enumerate(states or (), start=1):
            if (value := epoch if state is None else state) in also and value != setting[shared]:
                yield setting | {shared: value}
        yield setting


def method(
    fidelity: Fidelity,
    aliases: tuple[str, ...] = (),
    needs: tuple[Need, ...] = (),
    shares: str = "",
    variants: dict[str, dict[str, Value]] | None = None,
    **defaults: dict[str, Value],
) -> Callable[[Function], Method]:
    """Declares a method. Its keyword arguments are its options, and `aliases` its names in papers.

    `variants` has the names that stand for some settings, as in `{"NPO+": {"retain_weight": 1}}`.

    The function's defaults suit the `digits` MLP. `defaults` replaces them for other kinds of model, as in
    `resnet={"lr": 1e-4}`; each task's models say which kinds they are.

    A generator with an `epochs` option must yield after each epoch, in the state that a run of just that
    many epochs would end in. A sweep then scores a list of epochs in one pass. A language method that
    `shares` another option instead yields each of that option's values, in the state that the value gives.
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
