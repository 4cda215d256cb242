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
from engine.scoring.arrays import checked_margins, score_margins
from engine.scoring.klom import Binning


def score_files(oracle_path: Path, unlearned_path: Path, convention: Binning) -> dict[str, Any]:
    return score_margins(read_margins(oracle_path), read_margins(unlearned_path), convention)[0]


def read_margins(path: Path) -> Tensor:
    """A finite array of models × examples."""
    return checked_margins(_only_array(path), str(path))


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
