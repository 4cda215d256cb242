"""Layouts with a folder of image files for each class."""

import json
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.images.files import Files
from engine.images.listing import VALIDATION, Encoded, Listing, Split, split_up

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")


def class_folders(files: Files, tests_only: bool) -> Listing | None:
    names = _pictures(files)
    if not names:
        return None
    listed = _annotations(files)
    # A class may be called train, so the word marks a part of the data only where class folders lie below it.
    has_parts = any(_part_of(name.parent) for name in names)
    splits = split_up(names, _part_of, tests_only) if has_parts else [names]
    folders: dict[PurePosixPath, str] = {}
    for split in splits:
        depth = _shared_depth(split)
        folders |= {name: listed.get(name) or _class_folder(name, depth) for name in split}
    if (len(splits) == 2 or tests_only) and (lost := listed.keys() - files.keys()):
        raise InputError(f"{min(lost)} is listed in val_annotations.txt, but is missing.")
    return _listing(files, splits, folders.__getitem__)


def food101(files: Files, tests_only: bool) -> Listing | None:
    """Its lists in `meta` set the test images apart."""
    lists = (name for name in files if name.parts[-2:] == ("meta", "test.json"))
    if (test := next((name for name in lists if name.with_stem("train") in files), None)) is None:
        return None
    splits = []
    parts = [test] if tests_only else [test.with_stem("train"), test]
    for part in parts:
        stems = sorted(stem for stems in _mapping(files, part).values() for stem in stems)
        splits.append([test.parents[1] / "images" / f"{stem}.jpg" for stem in stems])
        if lost := [name for name in splits[-1] if name not in files]:
            raise InputError(f"{lost[0]} is listed in {part.name}, but is missing.")
    return _listing(files, splits, lambda name: name.parent.name)


def objectnet(files: Files, tests_only: bool) -> Listing | None:
    """Only the classes that it shares with ImageNet, on which zero-shot accuracy is reported."""
    mapping = next((name for name in files if name.name == "folder_to_objectnet_label.json"), None)
    if mapping is None:
        return None
    labels, shared = _mapping(files, mapping), _mapping(files, mapping.with_stem("objectnet_to_imagenet_1k"))
    names = [name for name in _pictures(files) if labels.get(name.parent.name) in shared]
    listing = _listing(files, [names], lambda name: name.parent.name)
    listing.names, listing.layout = [labels[folder].lower() for folder in listing.folders], "objectnet"
    return listing


def _listing(files: Files, splits: list[list[PurePosixPath]], folder_of: Callable[[PurePosixPath], str]) -> Listing:
    """Classes are numbered in the order of their folders' names, as torchvision's ImageFolder does."""
    numbers = {folder: number for number, folder in enumerate(sorted(set(map(folder_of, splits[0]))))}
    if untrained := sorted(set(map(folder_of, splits[-1])) - numbers.keys()):
        raise InputError(f"The validation class {untrained[0]!r} has no folder of training images.")
    parts = [
        Split(
            [Encoded(str(name), files[name]) for name in split],
            np.array([numbers[folder_of(name)] for name in split], np.int64),
        )
        for split in splits
    ]
    return Listing(parts, list(numbers))


def _pictures(files: Files) -> list[PurePosixPath]:
    return [name for name in files if name.suffix.lower() in _IMAGE_SUFFIXES]


def _part_of(name: PurePosixPath) -> list[str]:
    """The first folder above it that is named like a part of the data, if any."""
    return [word for word in map(str.lower, name.parts[:-1]) if word == "train" or word in VALIDATION][:1]


def _mapping(files: Files, name: PurePosixPath) -> dict[str, Any]:
    if name not in files:
        raise InputError(f"{name} is missing.")
    if not isinstance(mapping := json.loads(files[name]()), dict):
        raise InputError(f"{name} must hold a JSON object.")
    return mapping


def _annotations(files: Files) -> dict[PurePosixPath, str]:
    """Tiny-ImageNet keeps its validation images in one folder, and their classes in a list."""
    for name, read in files.items():
        if name.name == "val_annotations.txt" and any(each.parent == name.parent / "images" for each in files):
            lines = (line.split() for line in read().decode("utf-8-sig").splitlines())
            return {name.parent / "images" / words[0]: words[1] for words in lines if len(words) > 1}
    return {}


def _shared_depth(names: Sequence[PurePosixPath]) -> int:
    """How many folders lie above the classes' own."""
    first, last = names[0].parts[:-1], names[-1].parts[:-1]
    return next(
        (at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), min(len(first), len(last))
    )


def _class_folder(name: PurePosixPath, depth: int) -> str:
    if len(name.parts) < depth + 2:
        raise InputError(f"{name} has no class. Put the images in a folder for each of two or more classes.")
    return name.parts[depth]
