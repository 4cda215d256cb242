"""Applies a user's function of one ordinary model to each member in turn."""

import ast
import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from engine.architecture import check_fits
from engine.arithmetic import set_kernels
from engine.catalog import MethodInfo
from engine.data import Examples
from engine.ensemble import Weights, seeded
from engine.errors import InputError
from engine.methods import Method, Unlearning
from engine.options import Option, Value
from engine.own.loading import Importer
from engine.own.snapshot import Snapshot
from engine.own.source import LOADER_BATCH

Pair = tuple[Tensor, Tensor]


@dataclass
class Pairs(Dataset[Pair]):
    """In main memory like any data set, because a user's own DataLoader may fork workers or pin its batches."""

    examples: Examples

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Pair:
        example = self.examples[torch.tensor([range(len(self))[index]])]
        return example.for_model(example.inputs)[0].contiguous(), example.labels[0]


class Loader(DataLoader[Pair]):
    """A shuffled DataLoader whose batches are cut whole from data that is already on the device."""

    def __init__(self, examples: Examples, pairs: Pairs, batch_size: int, rng: np.random.Generator) -> None:
        super().__init__(pairs, batch_size, shuffle=True)
        self._batches = lambda: examples.batches([rng], batch_size)

    def __iter__(self) -> Iterator[Pair]:  # type: ignore[override]
        return ((batch.inputs[0].contiguous(), batch.labels[0]) for batch in self._batches())


def own_method(name: str, snapshot: Snapshot, options: tuple[Option, ...], importer: Importer) -> Method:
    function = importer.load(snapshot)
    accepted = inspect.signature(function).parameters

    def apply(run: Unlearning, **setting: Value) -> None:
        models, arguments = run.models, _arguments(options, setting)
        declared = accepted.get(LOADER_BATCH.name)
        batch_size = int(arguments.get(LOADER_BATCH.name, declared and declared.default) or LOADER_BATCH.default)
        passes, results = models.meter.passes, []
        data = [(examples, Pairs(examples.to(torch.device("cpu")))) for examples in (run.forget, run.retain)]
        for at, rng in enumerate(models.rngs):
            models.meter.report(at / len(models))
            seed = int(rng.integers(2**31))
            given = arguments | {"seed": seed, "device": models.device}
            random.seed(seed)
            np.random.seed(seed)
            with seeded(rng, torch.device("cpu")), seeded(rng, models.device), torch.enable_grad():
                model = _ordinary_model(run, at)
                loaders = (Loader(examples, pairs, batch_size, rng) for examples, pairs in data)
                returned = function(model, *loaders, **{key: given[key] for key in given if key in accepted})
            results.append(_weights_of(model if returned is None else returned, models.template, name))
        set_kernels(models.precision)
        models.load(results)
        models.meter.passes = passes + (models.meter.passes - passes) // len(models)

    info = MethodInfo(name, "classifier", "own", "", options, (), snapshot.version, False, source=str(snapshot.source))
    return Method(info, apply)


def _arguments(options: tuple[Option, ...], setting: Mapping[str, Value]) -> dict[str, Any]:
    arguments: dict[str, Any] = dict(setting)
    for option in (option for option in options if option.kind == "python"):
        if setting[option.name] == option.default:
            del arguments[option.name]
        else:
            with suppress(ValueError, SyntaxError):  # Anything else is meant as text.
                arguments[option.name] = ast.literal_eval(str(setting[option.name]))
    return arguments


def _ordinary_model(run: Unlearning, at: int) -> nn.Module:
    """Its first layer counts the examples that pass, as do those of its copies."""
    model, meter = run.task.build().to(run.models.device), run.models.meter
    model.load_state_dict({name: weight[at] for name, weight in run.models.weights.items()})

    def count(_: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        meter.passes += len(arguments[0]) * (3 if torch.is_grad_enabled() else 1)
        meter.tick()

    _first_layer(model).register_forward_pre_hook(count)
    return model


def _first_layer(model: nn.Module) -> nn.Module:
    layers = (each for each in model.modules() if list(each.parameters()) and not list(each.children()))
    return next(layers, model)


def _weights_of(returned: object, template: nn.Module, name: str) -> Weights:
    weights = returned.state_dict() if isinstance(returned, nn.Module) else returned
    if not isinstance(weights, Mapping) or not all(isinstance(each, Tensor) for each in weights.values()):
        raise InputError(
            f"{name} returned a {type(returned).__name__}. Return the model, or None if it changed in place."
        )
    check_fits(template, weights, f"The model from {name}")
    return {key: weight.detach() for key, weight in weights.items()}


def own_model(function: Callable[..., Any], classes: int) -> Callable[[], nn.Module]:
    """The function is told the number of classes if it asks."""
    asks = inspect.signature(function).parameters.keys() & {"classes", "num_classes", "n_classes"}
    return lambda: function(**dict.fromkeys(asks, classes))
