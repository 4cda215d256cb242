"""Scores margin arrays that users bring as files."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from engine.errors import InputError
from engine.scoring.floor import noise_floor
from engine.scoring.klom import Binning, klom, p95
from engine.scoring.noise import noise_warning
from engine.scoring.reliability import blame, doubt, outlying_members

MOST_MODELS = 5000


def score_files(oracle_path: Path, unlearned_path: Path, convention: Binning) -> dict[str, Any]:
    oracle, unlearned = read_margins(oracle_path), read_margins(unlearned_path)
    check_same_examples(oracle, unlearned)
    scores = klom(oracle, unlearned, convention)
    figure, anchored = p95(scores).item(), p95(klom(oracle, unlearned, "anchored")).item()
    floor = noise_floor(len(oracle), len(unlearned), len(scores), convention)
    reason = doubt("KLoM", figure, anchored, floor)
    outliers = outlying_members(unlearned) if reason else []
    notes = [
        reason and f"Unreliable: {reason} {blame(outliers)}",
        noise_warning(min(len(oracle), len(unlearned))),
    ]
    return {
        "mean": scores.mean().item(),
        "p95": figure,
        "anchored_p95": anchored,
        "floor_p95": floor.p95,
        "flags": ["unreliable"] if reason else [],
        "floor_band": [floor.low, floor.high],
        "convention": convention,
        "oracle_models": len(oracle),
        "unlearned_models": len(unlearned),
        "examples": len(scores),
        "outlying_models": outliers,
        "notes": [note for note in notes if note],
    }


def check_same_examples(oracle: Tensor, unlearned: Tensor) -> None:
    if oracle.shape[1] != unlearned.shape[1]:
        raise InputError(
            f"The oracle margins cover {oracle.shape[1]:,} examples and the unlearned ones {unlearned.shape[1]:,} "
            f"(shapes {tuple(oracle.shape)} and {tuple(unlearned.shape)}). "
            "Both must be models × examples, over the same examples."
        )


def read_margins(path: Path) -> Tensor:
    """A finite array of models × examples."""
    margins = _only_array(path)
    if margins.ndim != 2 or not margins.numel():
        raise InputError(f"{path} has shape {tuple(margins.shape)}; margins must be models × examples.")
    if margins.dtype == torch.bool or margins.is_complex():
        raise InputError(f"{path} holds {margins.dtype}; margins must be real numbers.")
    if len(margins) > MOST_MODELS:
        raise InputError(
            f"{path} has {len(margins):,} rows, over the limit of {MOST_MODELS:,} models. "
            "If its rows are examples, save it transposed."
        )
    if not margins.is_floating_point():
        margins = margins.float()
    if not all(extreme.isfinite() for extreme in margins.aminmax()):
        model, example = (~margins.isfinite()).nonzero()[0].tolist()
        raise InputError(
            f"{path} holds a NaN or infinite margin (model {model}, example {example}, counted from 0), "
            "which cannot be scored. That model has diverged."
        )
    return margins


def _only_array(path: Path) -> Tensor:
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".pt", ".pth", ".safetensors"):
        raise InputError(f"{path} is not a .npy, .pt or .safetensors file.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        content = _load(path, suffix)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged or holds more than plain tensors, so it is not loaded. "
            "Save the margins with torch.save(tensor) or numpy.save."
        ) from None
    except (OSError, ValueError, TypeError, EOFError, LookupError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition(". ")[0].partition("\n")[0] or "it ends too soon"
        raise InputError(f"Cannot read {path} as a {suffix} array of numbers: {cause}.") from None
    if isinstance(content, dict):
        content = list(content.values())
    values = content if isinstance(content, list) else [content]
    arrays = [value for value in values if isinstance(value, Tensor)]
    if len(arrays) != 1:
        raise InputError(f"{path} holds {len(arrays)} arrays. Save just one, of models × examples.")
    return arrays[0].detach()


def _load(path: Path, suffix: str) -> object:
    if suffix == ".npy":
        array = np.lib.format.open_memmap(path, mode="c")
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))
    if suffix == ".safetensors":
        return load_file(path)
    with warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)
