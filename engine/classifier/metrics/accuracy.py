"""Accuracies, in percent, and how near they are to retraining's."""

from collections.abc import Mapping
from math import prod

from torch import Tensor


def accuracies(correct: Mapping[str, Tensor], is_forgotten: Tensor) -> dict[str, float]:
    """`is_forgotten` tells which validation examples are of forgotten classes."""
    parts = dict(correct)
    if is_forgotten.any():
        parts |= {"val_forget": parts["val"][:, is_forgotten], "val_retain": parts["val"][:, ~is_forgotten]}
    return {f"acc_{name}": 100 * int(part.sum()) / part.numel() for name, part in parts.items() if part.numel()}


def tug_of_war(unlearned: Mapping[str, float], retrained: Mapping[str, float]) -> float:
    """ToW (Zhao et al., arXiv 2406.01257)."""
    return prod(1 - abs(unlearned[key] - retrained[key]) / 100 for key in ("acc_forget", "acc_retain", "acc_val"))
