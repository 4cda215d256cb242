"""Applies a user's function of one ordinary model to each member in turn."""

import ast
import inspect
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from engine.config.argument_roles import argument_roles
from engine.config.catalog import MethodInfo
from engine.config.options import Option, Value
from engine.config.snapshot import CodeSnapshot
from engine.config.source import LOADER_BATCH
from engine.ensemble.models import Meter, seeded
from engine.ensemble.precision import set_kernels
from engine.methods import ClassifierRun, Method
from engine.user_code.datasets import Loader, UserSplit, collate_mixed_labels
from engine.user_code.importer import SnapshotImporter
from engine.user_code.returned_model import take_result
from engine.user_code.torch_state import TorchState, restoring_torch


def own_method(
    name: str, snapshot: CodeSnapshot, options: tuple[Option, ...], importer: SnapshotImporter | None
) -> Method:
    """Without an importer it is only described, and none of the user's code runs."""
    info = MethodInfo(name, "classifier", "own", "", options, (), snapshot.version, False, source=str(snapshot.source))
    return Method(info, _not_here if importer is None else _UserFunction(info, snapshot, importer))


def _not_here(*_: object, **__: object) -> NoReturn:
    raise AssertionError("A user's method runs only in a worker.")


class _UserFunction:
    """Each call starts from the settings of torch that the user's file made, and leaves none behind."""

    def __init__(self, info: MethodInfo, snapshot: CodeSnapshot, importer: SnapshotImporter) -> None:
        self._info = info
        with restoring_torch():
            self._function = importer.load(snapshot)
            self._state = TorchState()
        self._roles = argument_roles(snapshot.definition())
        self._accepted = inspect.signature(self._function).parameters
        self._splits: dict[str, UserSplit] = {}
        collate_mixed_labels()

    def __call__(self, run: ClassifierRun, /, **setting: Value) -> None:
        models, arguments = run.models, _arguments(self._info.options, setting)
        [rng] = models.rngs
        if not self._splits:
            self._splits = {
                "forget": UserSplit(run.forget, run.task.classes),
                "retain": UserSplit(run.retain, run.task.classes),
            }
        declared = self._accepted.get(LOADER_BATCH.name)
        batch_size = int(arguments.get(LOADER_BATCH.name, declared and declared.default) or LOADER_BATCH.default)
        seed = int(rng.integers(2**31))
        arguments |= {"seed": seed, "device": models.device}
        random.seed(seed)
        np.random.seed(seed)
        with seeded(rng, torch.device("cpu")), seeded(rng, models.device), restoring_torch():
            model = run.task.build().to(models.device)
            model.load_state_dict({name: weight[0] for name, weight in models.weights.items()})
            count = _count_passes(model, models.meter)
            given: dict[str, object] = {role: Loader(split, batch_size, rng) for role, split in self._splits.items()}
            given["model"] = model
            self._state.restore()
            torch.set_grad_enabled(True)
            options = {name: value for name, value in arguments.items() if name in self._accepted}
            returned = self._function(*(given[role] for role in self._roles), **options)
        set_kernels(models.precision)
        returned = model if returned is None else returned
        _stop_counting(returned, count)
        sample = run.retain.for_model(run.retain.inputs[:2])
        take_result(models, returned, sample, run.task.classes, self._info.name)


def _arguments(options: tuple[Option, ...], setting: Mapping[str, Value]) -> dict[str, Any]:
    arguments: dict[str, Any] = dict(setting)
    for option in (option for option in options if option.kind == "python"):
        if setting[option.name] == option.default:
            del arguments[option.name]
        else:
            with suppress(ValueError, SyntaxError):  # Anything else is meant as text.
                arguments[option.name] = ast.literal_eval(str(setting[option.name]))
    return arguments


def _count_passes(model: nn.Module, meter: Meter) -> Callable[..., None]:
    """Its first layer counts the examples that pass, as do those of its copies. Returns the hook."""

    def count(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        meter.passes += len(arguments[0]) * (3 if torch.is_grad_enabled() else 1)
        meter.tick()

    layers = (each for each in model.modules() if list(each.parameters()) and not list(each.children()))
    next(layers, model).register_forward_pre_hook(count)
    return count


def _stop_counting(returned: object, count: Callable[..., None]) -> None:
    """A copy of the model has the hook too, and no handle to remove it by."""
    for layer in returned.modules() if isinstance(returned, nn.Module) else ():
        for key in [key for key, hook in layer._forward_pre_hooks.items() if hook is count]:
            del layer._forward_pre_hooks[key]


def own_model(function: Callable[..., Any], classes: int) -> Callable[[], nn.Module]:
    """The function is told the number of classes if it asks."""
    asks = inspect.signature(function).parameters.keys() & {"classes", "num_classes", "n_classes"}
    return lambda: function(**dict.fromkeys(asks, classes))
