"""Labelled images as a reader finds them, and decoding them."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError
from engine.images.files import DAMAGE, damaged

Labelled = tuple[NDArray[Any], NDArray[Any]]
Progress = Callable[[float], None]

VALIDATION = ("val", "valid", "validation", "test")
MOST_BYTES = 32 << 30


class Encoded(NamedTuple):
    """An image file that is not decoded yet."""

    name: str
    read: Callable[[], bytes]


class Split(NamedTuple):
    """The training or the validation examples."""

    inputs: NDArray[Any] | list[Encoded]
    labels: NDArray[Any]


@dataclass
class Listing:
    """A data set as its files give it, before any image is decoded."""

    splits: list[Split]
    """The training examples and, if the files set some apart, the validation ones."""
    folders: list[str] = field(default_factory=list)
    """The folder of each class, if they have folders."""
    names: list[str] = field(default_factory=list)
    """The name of each class, if the files give them."""
    layout: str = ""
    """The data set whose own layout this is."""


def split_up(names: list[Any], words: Callable[[Any], Iterable[str]], tests_only: bool = False) -> list[list[Any]]:
    """Divides files into training and validation ones by the words in their names. Without both, all are one group."""
    known = {name: set(words(name)) for name in names}
    train = [name for name in names if "train" in known[name]]
    if not (train or tests_only):
        return [names]
    for word in VALIDATION:
        if val := [name for name in names if word in known[name] and "train" not in known[name]]:
            return [val] if tests_only else [train, val]
    return [train or names]


@contextmanager
def opened(name: str, content: bytes) -> Iterator[Any]:
    """A PIL image of 8 bits a pixel."""
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.mode.startswith(("I", "F")):
                raise InputError(f"{name} has more than 8 bits a pixel. Save the data as floats in a .npz file.")
            yield image
    except UnidentifiedImageError:
        raise InputError(f"Cannot read {name}, which is damaged or is not an image.") from None
    except (*DAMAGE, Image.DecompressionBombError) as error:
        raise damaged(name, error) from None


def decoded(splits: Sequence[Split], progress: Progress) -> list[Labelled]:
    """Greyscale and palette images become RGB."""
    if not isinstance(splits[0].inputs, list):
        return [(np.asarray(inputs), labels) for inputs, labels in splits]
    rows = [row for split in splits for row in split.inputs]
    images = np.empty((0, 0, 0, 3), np.uint8)
    for at, (name, read) in enumerate(rows):
        with opened(name, read()) as image:
            if at == 0:
                if len(rows) * image.height * image.width * 3 > MOST_BYTES:
                    raise InputError(f"These images would take over {MOST_BYTES >> 30} GB, the limit. Shrink them.")
                images = np.empty((len(rows), image.height, image.width, 3), np.uint8)
            if (image.height, image.width) != images.shape[1:3]:
                sizes = f"{image.width}×{image.height}, but {rows[0].name} is {images.shape[2]}×{images.shape[1]}"
                raise InputError(f"{name} is {sizes}. The images must all have one size.")
            images[at] = np.asarray(image.convert("RGB"))
        progress(at / len(rows))
    parts = np.split(images, np.cumsum([len(split.labels) for split in splits[:-1]], dtype=int))
    return [(part, split.labels) for part, split in zip(parts, splits, strict=True)]
