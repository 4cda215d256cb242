"""Turns what a file or a user's function holds into checked training and validation examples."""

import logging
import random
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from engine.classifier.setup import TrainingSetup
from engine.digest import digest
from engine.downloads import Downloader
from engine.ensemble.data import Examples
from engine.ensemble.models import seeded
from engine.ensemble.pixels import Pixels
from engine.errors import InputError
from engine.images.arrays import balanced, checked_inputs, checked_labels
from engine.images.files import stamp
from engine.images.listing import Labelled
from engine.images.readers import read_data

Parts = tuple[Examples, Examples]

_TRAIN_PER_VALIDATION = 5
_SLOW_SECONDS = 1.0

log = logging.getLogger(__name__)


def from_files(setup: TrainingSetup, path: Path, downloader: Downloader) -> Parts:
    """Data that is slow to decode is kept in the cache."""
    version = digest(stamp(path), "with validation") if setup.needs_validation else stamp(path)
    key, start = f"{setup.name}/data/{version}", time.perf_counter()
    with downloader.cache.hold(key, str(path), lambda: downloader.report("waiting for data", 0)):
        if entry := downloader.cache.load(key, "decoded", [0]).get(0):
            parts = [(entry[f"x{at}"].numpy(), entry[f"y{at}"].numpy()) for at in range(2)]
            return _checked(setup, parts, path.name)
        train, val = _checked(
            setup, read_data(path, lambda share: downloader.report("reading images", share)), path.name
        )
        if time.perf_counter() - start > _SLOW_SECONDS:
            downloader.cache.check_room(train.inputs.nbytes + val.inputs.nbytes)
            entry = {"x0": train.inputs, "y0": train.labels, "x1": val.inputs, "y1": val.labels}
            downloader.cache.save(key, "decoded", {0: entry})
            return train, val
    downloader.cache.drop(key)
    return train, val


def from_function(setup: TrainingSetup, function: Callable[[], Any]) -> Parts:
    """It is seeded, so that a random split or transform gives the same data each time."""
    random.seed(0)
    np.random.seed(0)
    with seeded(np.random.default_rng(0), torch.device("cpu")):
        returned = function()
        try:
            parts = [_arrays(part) for part in returned] if isinstance(returned, tuple | list) else []
        except (TypeError, ValueError):
            parts = []
    if len(parts) != 2:
        raise InputError(
            f"{function.__name__} must return (train, validation): each a Dataset of (input, label) pairs "
            "with inputs of one shape, or a pair of arrays (inputs, labels)."
        )
    return _checked(setup, parts, function.__name__)


def subset(parts: Parts, size: int) -> Parts:
    train, val = parts
    classes = int(train.labels.max()) + 1
    if not classes <= size <= len(train):
        raise InputError(f"subset must be from {classes} (one for each class) to {len(train):,}, not {size:,}.")
    return train[_balanced(train, size)], val[_balanced(val, max(classes, size // _TRAIN_PER_VALIDATION))]


def _balanced(examples: Examples, size: int) -> torch.Tensor:
    return torch.from_numpy(balanced(examples.labels.numpy(), size))


def _arrays(part: Any) -> Labelled:
    if isinstance(part, tuple | list) and len(part) == 2 and hasattr(part[0], "shape"):
        return _array(part[0]), _array(part[1])
    dataset: Any = part.dataset if isinstance(part, torch.utils.data.DataLoader) else part
    is_stream = isinstance(dataset, torch.utils.data.IterableDataset)
    pairs = dataset if is_stream else (dataset[at] for at in range(len(dataset)))
    inputs, labels = zip(*((_array(each), _array(label)) for each, label in pairs), strict=True)
    return np.stack(inputs), np.stack(labels)


def _array(values: Any) -> Any:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def _checked(setup: TrainingSetup, parts: list[Labelled], name: str) -> Parts:
    train, *rest = (
        Examples(checked_inputs(inputs, name), checked_labels(labels, len(inputs), name, setup.classes, setup.name))
        for inputs, labels in parts
    )
    if rest:
        val = rest[-1]
    elif setup.needs_validation:
        raise InputError(
            f"{name} has no holdout examples, and your checkpoints may have seen all the others. "
            "Add a test or validation split to it."
        )
    else:
        log.info("%s sets no validation examples apart, so a sixth of it is held out", name)
        kept = _balanced(train, len(train) - max(1, len(train) // (1 + _TRAIN_PER_VALIDATION)))
        train, val = train[kept], train[~torch.isin(torch.arange(len(train)), kept)]
    if (train.inputs.shape[1:], train.inputs.dtype) != (val.inputs.shape[1:], val.inputs.dtype):
        raise InputError(f"The training and validation inputs of {name} differ in shape or type.")
    present = set(train.labels.unique().tolist())
    highest = max(1, *present, int(val.labels.max()))
    if (absent := next((label for label in range(highest + 1) if label not in present), None)) is not None:
        raise InputError(f"{name} has no training example of class {absent}. Labels must run from 0 without gaps.")
    pixels = _pixels(setup, train.inputs, name)
    return replace(train, pixels=pixels), replace(val, pixels=pixels)


def _pixels(setup: TrainingSetup, inputs: torch.Tensor, name: str) -> Pixels | None:
    if setup.images:
        side = setup.images.side
        if inputs.dtype != torch.uint8 or inputs.shape[1:] != (side, side, 3):
            found = f"{str(inputs.dtype).removeprefix('torch.')} of shape {tuple(inputs.shape[1:])}"
            raise InputError(
                f"{setup.name} takes {side}×{side} RGB uint8 images, but {name} holds {found}. Use the custom task."
            )
        return setup.images.pixels
    if inputs.dtype != torch.uint8:
        return None
    levels = np.arange(256) / 255
    counts = [channel.flatten().bincount(minlength=256).numpy() for channel in inputs.unbind(3)]
    means = [np.average(levels, weights=each) for each in counts]
    spreads = [np.average((levels - mean) ** 2, weights=each) ** 0.5 for mean, each in zip(means, counts, strict=True)]
    mean, deviation = (tuple(round(float(each), 4) or 1e-4 for each in values) for values in (means, spreads))
    return Pixels(mean, deviation)
