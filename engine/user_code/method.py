"""Applies a user's function of one ordinary model to each member in turn."""

import ast
import inspect
import math
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from engine.config.argument_roles import argument_roles
from engine.config.options import Option, Value
from engine.config.snapshot import CodeSnapshot
from engine.config.source import LOADER_BATCH
from engine.ensemble.data import Examples
from engine.ensemble.models import Ensemble, Meter, seeded
from engine.ensemble.precision import set_kernels
from engine.user_code.datasets import Loader, UserSplit, collate_mixed_labels
from engine.user_code.importer import SnapshotImporter
from engine.user_code.returned_model import take_result
from engine.user_code.torch_state import TorchState, restoring_torch


class UserFunction:
    """Each call starts from the settings of torch that the user's file made, and leaves none behind."""

    def __init__(
        self, name: str, snapshot: CodeSnapshot, options: tuple[Option, ...], importer: SnapshotImporter
    ) -> None:
        self._name, self._options = name, options
        with restoring_torch():
            self._function = importer.load(snapshot)
            self._state = TorchState()
        self._roles = argument_roles(snapshot.definition())
        self._accepted = inspect.signature(self._function).parameters
        self._splits: dict[str, UserSplit] = {}
        collate_mixed_labels()

    def apply(
        self,
        models: Ensemble,
        forget: Examples,
        retain: Examples,
        build: Callable[[], nn.Module],
        classes: int,
        setting: Mapping[str, Value],
    ) -> None:
        """Changes the only member of `models`. `build` makes an ordinary model of its architecture."""
        arguments = _arguments(self._options, setting)
        [rng] = models.rngs
        if not self._splits:
            self._splits = {
                "forget": UserSplit(forget, classes),
                "retain": UserSplit(retain, classes),
            }
        declared = self._accepted.get(LOADER_BATCH.name)
        batch_size = int(arguments.get(LOADER_BATCH.name, declared and declared.default) or LOADER_BATCH.default)
        seed = int(rng.integers(2**31))
        arguments |= {"seed": seed, "device": models.device}
        random.seed(seed)
        np.random.seed(seed)
        with seeded(rng, torch.device("cpu")), seeded(rng, models.device), restoring_torch():
            model = build().to(models.device)
            model.load_state_dict({name: weight[0] for name, weight in models.weights.items()})
            count = _count_passes(model, models.meter)
            given: dict[str, object] = {role: Loader(split, batch_size, rng) for role, split in self._splits.items()}
            given["model"] = model
            self._state.restore()
            torch.set_grad_enabled(True)
            options = {name: value for name, value in arguments.items() if name in self._accepted}
            with _new_layers() as new_layers:
                returned = self._function(*(given[role] for role in self._roles), **options)
        set_kernels(models.precision)
        returned = model if returned is None else returned
        if not new_layers <= _counted_layers([model, returned], count):
            models.meter.passes = math.nan  # type: ignore[assignment]
        _stop_counting(returned, count)
        sample = retain.for_model(retain.inputs[:2])
        take_result(models, returned, sample, classes, self._name)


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


@contextmanager
def _new_layers() -> Iterator[set[nn.Module]]:
    """Collects the layers that are given parameters. What passes through a new network is not counted."""
    layers: set[nn.Module] = set()
    with register_module_parameter_registration_hook(lambda layer, *_: layers.add(layer)):
        yield layers


def _counted_layers(models: list[object], count: Callable[..., None]) -> set[nn.Module]:
    """The layers of those models that have the hook."""
    counted: set[nn.Module] = set()
    for model in models:
        layers = set(model.modules()) if isinstance(model, nn.Module) else set()
        if any(count in layer._forward_pre_hooks.values() for layer in layers):
            counted |= layers
    return counted


def _stop_counting(returned: object, count: Callable[..., None]) -> None:
    """A copy of the model has the hook too, and no handle to remove it by."""
    if not isinstance(returned, nn.Module):
        return
    for layer in returned.modules():
        for key in [key for key, hook in layer._forward_pre_hooks.items() if hook is count]:
            del layer._forward_pre_hooks[key]
