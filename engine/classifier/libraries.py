"""Architectures from torchvision and timm. They start with random weights, and nothing is downloaded."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from typing import Any

from torch import nn

from engine.errors import InputError


def library_model(words: str, classes: int, channels: int) -> Callable[[], nn.Module]:
    """`words` is torchvision:NAME or timm:NAME."""
    library_name, _, name = words.partition(":")
    library = _imported(library_name)
    if library_name == "timm":
        _check_known(library_name, name.partition(".")[0], library.list_models())  # A tag of weights may follow.
        return partial(library.create_model, name, pretrained=False, num_classes=classes, in_chans=channels)
    # Only classifiers: its detection and segmentation models download a backbone.
    _check_known(library_name, name, library.models.list_models(library.models))
    return partial(library.models.get_model, name, weights=None, num_classes=classes)


def _imported(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise InputError(
            f'{name} is not installed. In your clone of unlearn-tui, run: pip install ".[vision]"'
        ) from None


def _check_known(library: str, name: str, known: list[str]) -> None:
    if name not in known:
        nearest = ", ".join(get_close_matches(name[:100], known, cutoff=0))
        raise InputError(f"{library} has no classifier {name[:100]!r}. The nearest are: {nearest}.")
