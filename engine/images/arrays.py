"""Checks arrays of inputs and labels, and chooses balanced subsets of them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from engine.errors import InputError

_CHANNELS = (1, 3)


def checked_inputs(inputs: Any, name: str) -> torch.Tensor:
    """uint8 images with the channels last, or else float32 as the model takes it."""
    if inputs.dtype.kind not in "buif" or inputs.ndim < 2 or not inputs.size:
        raise InputError(f"The inputs of {name} are {inputs.dtype} of shape {inputs.shape}, not examples × numbers.")
    if inputs.dtype.kind in "ui" and inputs.ndim in (3, 4) and 0 <= inputs.min() <= inputs.max() <= 255:
        if inputs.ndim == 3:
            inputs = inputs[..., None]
        elif inputs.shape[3] not in _CHANNELS:
            inputs = inputs.transpose(0, 2, 3, 1)
        if inputs.shape[3] not in _CHANNELS:
            raise InputError(f"The images of {name} must have 1 or 3 channels. Save other data as floats.")
        return torch.from_numpy(np.require(inputs, np.uint8, ["C", "W"]))
    if not np.isfinite(inputs).all():
        raise InputError(f"The inputs of {name} hold a NaN or an infinity.")
    return torch.from_numpy(np.require(inputs, np.float32, ["C", "W"]))


def checked_labels(labels: Any, count: int, name: str, classes: int = 0, task: str = "") -> torch.Tensor:
    if labels.dtype.kind not in "buif" or labels.size != count:
        found = f"{labels.dtype} of shape {labels.shape}"
        raise InputError(f"{name} needs one whole-number label for each of {count:,} inputs, but has {found}.")
    labels, most = labels.ravel(), classes or 2**31
    wrong = labels[(labels < 0) | (labels >= most) | (labels != labels // 1)]
    if len(wrong):
        allowed = f"0 to {most - 1} in {task}" if classes else "0 upwards"
        raise InputError(f"{name} has the label {wrong[0]:g}, but labels are whole numbers from {allowed}.")
    return torch.from_numpy(labels.astype(np.int64))


def balanced(labels: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """Always the same positions, with each class in proportion and none left out."""
    order = np.random.RandomState(0).permutation(len(labels))
    labels, depth = labels[order], np.empty(len(labels))
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        depth[labels == label] = np.arange(count) / count
    return np.sort(order[np.argsort(depth, kind="stable")[:size]])
