"""Reads checkpoint files. Nothing that a file names is imported or run."""

import hashlib
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from engine.ensemble.architecture import BATCH_COUNT, fitting_weights
from engine.errors import InputError

# A file in the format from before torch 1.6 cannot be asked what it holds.
_USUAL_EXTRAS = (
    *("argparse.Namespace", "numpy.dtype", "numpy.ndarray"),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
)


class _SkippedArray:
    """Stands in for a NumPy value that was saved beside the weights."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


class _SkippedObject:
    """Stands in for any other object. It becomes a dict, since torch fills nothing else with items."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def read_checkpoint(path: Path, model: nn.Module) -> dict[str, Tensor]:
    """The model's state dict, as the file has it."""
    return fitting_weights(model, read_saved(path), str(path))


def read_saved(path: Path) -> Mapping[Any, Any]:
    """The tensors and plain values in a file. Other objects, such as a run's arguments, are left out."""
    from safetensors.torch import load_file

    try:
        saved = load_file(path) if path.suffix.lower() == ".safetensors" else _unpickled(path)
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except Exception:  # Damaged bytes raise a dozen kinds.
        raise InputError(
            f"{path} is damaged, cut short or not a checkpoint. Save it with torch.save(model.state_dict(), PATH)."
        ) from None
    if not isinstance(saved, Mapping):
        raise InputError(f"{path} is not a state dict. Save it with torch.save(model.state_dict(), PATH).")
    if _is_module(saved):
        raise _whole_model(path, f"torch.load({str(path)!r}, weights_only=False)")
    modules = [key for key, value in saved.items() if _is_module(value) and _has_weights(value)]
    if modules and not any(_holds_tensors(value) for value in saved.values()):
        raise _whole_model(path, f"torch.load({str(path)!r}, weights_only=False)[{modules[0]!r}]")
    return saved


def weights_digest(weights: Iterable[tuple[str, Tensor]]) -> str:
    """Depends on the tensors' names and values, and not on their order or on how they were saved."""
    digests = []
    for name, tensor in weights:
        if not name.endswith(BATCH_COUNT):
            content = hashlib.sha256(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
            content.update(tensor.detach().contiguous().view(-1).view(torch.uint8).numpy().data)
            digests.append(content.digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]


def _unpickled(path: Path) -> object:
    names: Iterable[str] = _USUAL_EXTRAS
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise _whole_model(path, f"torch.jit.load({str(path)!r})")
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list[Any] = [(_SkippedArray if name.startswith("numpy") else _SkippedObject, name) for name in names]
    with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)


def _is_module(value: object) -> bool:
    return hasattr(value, "_parameters")


def _has_weights(module: Any) -> bool:
    return bool(module._parameters or module._modules)


def _holds_tensors(value: object) -> bool:
    return isinstance(value, Mapping) and any(isinstance(each, Tensor) for each in value.values())


def _whole_model(path: Path, loading: str) -> InputError:
    converted = str(path.with_name(f"{path.stem}_weights.pt"))
    return InputError(
        f"{path} is a whole pickled model, which could run any code. If you trust it, convert it in Python:\n"
        f"import torch; torch.save({loading}.state_dict(), {converted!r})"
    )
