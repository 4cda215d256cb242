"""Reads labelled images in the layouts that they are published in."""

import io
import pickle
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError
from engine.images.files import ARCHIVE_SUFFIXES, Files, open_files

Labelled = tuple[NDArray[Any], NDArray[Any]]
Progress = Callable[[float], None]

LAYOUTS = "an official CIFAR-10 or Tiny-ImageNet archive or folder, Parquet files, a folder for each class, or .npz"

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_VALIDATION = ("val", "valid", "validation", "test")
_MOST_BYTES = 32 << 30
_CIFAR_RECORD = 1 + 3 * 32 * 32
_DAMAGE = (OSError, EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error, pickle.UnpicklingError)


def read_data(path: Path, progress: Progress) -> list[Labelled]:
    """The training examples and, if the files set some apart, the validation ones."""
    try:
        with open_files(path) as files:
            for reader in (_cifar, _parquet, _npz, _pictures):
                if found := reader(files, progress):
                    return found
    except _DAMAGE as error:
        raise _damaged(path, error) from None
    archives = [name for name in files if name.name.lower().endswith(ARCHIVE_SUFFIXES)]
    if path.is_dir() and len(archives) == 1:
        return read_data(path / archives[0], progress)
    raise InputError(f"Found no data in {path}. It may be {LAYOUTS}.")


def _damaged(name: object, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0].rstrip(":. ")[:120] or "it ends too soon"
    return InputError(f"Cannot read {name}, which may be damaged or cut short: {cause}.")


def _cifar(files: Files, progress: Progress) -> list[Labelled]:
    first = next((name for name in files if re.fullmatch(r"(data_batch_\d|test_batch)(\.bin)?", name.name)), None)
    if first is None:
        return []
    batches = []
    for stem in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        name = first.with_stem(stem)
        if name not in files:
            raise InputError(f"{name.name} is missing from the CIFAR-10 files.")
        try:
            batches.append(_cifar_batch(files[name](), is_binary=bool(name.suffix)))
        except (*_DAMAGE, KeyError, TypeError) as error:
            raise _damaged(name.name, error) from None
    if len({len(labels) for _, labels in batches}) > 1:
        raise InputError("The CIFAR-10 batches differ in size, so one of them is cut short.")
    return [_joined(batches[:-1]), batches[-1]]


def _cifar_batch(content: bytes, is_binary: bool) -> Labelled:
    if is_binary:
        if len(content) % _CIFAR_RECORD:
            raise ValueError("it ends within an image")
        records = np.frombuffer(content, np.uint8).reshape(-1, _CIFAR_RECORD)
        pixels, labels = records[:, 1:], records[:, 0]
    else:
        batch = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in dict(batch).items()}
        pixels, labels = batch["data"], batch["labels"]
    return np.asarray(pixels).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), np.asarray(labels)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in (
            *("numpy.ndarray", "numpy.dtype", "_codecs.encode"),
            *("numpy._core.multiarray._reconstruct", "numpy._core.numeric._frombuffer"),
        ):
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are loaded")
        return super().find_class(module, name)


def _parquet(files: Files, progress: Progress) -> list[Labelled]:
    names = [name for name in files if name.suffix.lower() == ".parquet"]
    if not names:
        return []
    splits = []
    for shards in _split(names, lambda name: re.split(r"[^a-z]+", str(name).lower())):
        totals = {match[1] for name in shards if (match := re.search(r"-of-(\d+)", name.name))}
        if totals and len(shards) not in map(int, totals):
            raise InputError(f"Expected {int(max(totals))} files like {shards[0].name}, and found {len(shards)}.")
        splits.append([row for name in shards for row in _parquet_rows(name, files[name]())])
    return _decoded(splits, progress)


def _parquet_rows(name: PurePosixPath, content: bytes) -> list[tuple[str, Callable[[], bytes], Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise _damaged(name, error) from None
    images, labels = (
        table[_first(wanted, table.column_names, f"{name} has no column")].to_pylist()
        for wanted in (("img", "image"), ("label", "fine_label", "labels"))
    )
    rows = []
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        encoded = image.get("bytes") if isinstance(image, dict) else image
        if not isinstance(encoded, bytes):
            raise InputError(f"{name}, row {number}: there is no encoded image.")
        rows.append((f"{name}, row {number}", encoded.__bytes__, label))
    return rows


def _npz(files: Files, progress: Progress) -> list[Labelled]:
    names = [name for name in files if name.suffix.lower() == ".npz"]
    splits = []
    for name, *others in _split(names, lambda name: re.split(r"[^a-z]+", str(name).lower())) if names else ():
        if others:
            raise InputError(f"Both {name} and {others[0]} could be the data. Name one of them.")
        with np.lib.npyio.NpzFile(io.BytesIO(files[name]())) as arrays:
            for keys in _split(list(arrays), lambda key: re.split(r"[^a-z]+", key.lower())):
                words = {word: key for key in keys for word in re.split(r"[^a-z]+", key.lower())}
                inputs, labels = (
                    arrays[words[_first(wanted, words, f"{name} holds {', '.join(keys)}, and no array")]]
                    for wanted in (("x", "images", "inputs", "data"), ("y", "labels", "targets"))
                )
                splits.append((inputs, labels))
    return splits


def _pictures(files: Files, progress: Progress) -> list[Labelled]:
    """Classes are numbered in the order of their folders' names, as torchvision's ImageFolder does."""
    names = [name for name in files if name.suffix.lower() in _IMAGE_SUFFIXES]
    if not names:
        return []
    listed = _annotations(files)
    splits = _split(names, lambda name: [part.lower() for part in name.parts[:-1]])
    folders = [
        [listed.get(name) or _class_folder(name, depth) for name in split]
        for split in splits
        for depth in [_shared_depth(split)]
    ]
    numbers = {folder: number for number, folder in enumerate(sorted(set(folders[0])))}
    for folder in set(folders[-1]) - numbers.keys():
        raise InputError(f"The validation class {folder!r} has no folder of training images.")
    if len(splits) == 2 and (lost := listed.keys() - files.keys()):
        raise InputError(f"{min(lost)} is listed in val_annotations.txt, but is missing.")
    rows = [
        [(str(name), files[name], numbers[folder]) for name, folder in zip(split, classes, strict=True)]
        for split, classes in zip(splits, folders, strict=True)
    ]
    return _decoded(rows, progress)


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


def _split(names: list[Any], words: Callable[[Any], Iterable[str]]) -> list[list[Any]]:
    """Training and validation. Without both, all are one group."""
    known = {name: set(words(name)) for name in names}
    train = [name for name in names if "train" in known[name]]
    for word in _VALIDATION if train else ():
        if val := [name for name in names if word in known[name] and "train" not in known[name]]:
            return [train, val]
    return [train or names]


def _first(wanted: Sequence[str], present: Iterable[str], complaint: str) -> str:
    for name in wanted:
        if name in present:
            return name
    raise InputError(f"{complaint} named {' or '.join(wanted)}.")


def _decoded(splits: Sequence[Sequence[tuple[str, Callable[[], bytes], Any]]], progress: Progress) -> list[Labelled]:
    """Greyscale and palette images become RGB."""
    from PIL import Image, UnidentifiedImageError

    rows = [row for split in splits for row in split]
    images = np.empty((0, 0, 0, 3), np.uint8)
    for at, (name, read, _) in enumerate(rows):
        try:
            with Image.open(io.BytesIO(read())) as image:
                if at == 0:
                    if len(rows) * image.height * image.width * 3 > _MOST_BYTES:
                        raise InputError(
                            f"These images would take over {_MOST_BYTES >> 30} GB, the limit. Shrink them."
                        )
                    images = np.empty((len(rows), image.height, image.width, 3), np.uint8)
                if (image.height, image.width) != images.shape[1:3]:
                    sizes = f"{image.width}×{image.height}, but {rows[0][0]} is {images.shape[2]}×{images.shape[1]}"
                    raise InputError(f"{name} is {sizes}. The images must all have one size.")
                if image.mode.startswith(("I", "F")):
                    raise InputError(f"{name} has more than 8 bits a pixel. Save the data as floats in a .npz file.")
                images[at] = np.asarray(image.convert("RGB"))
        except UnidentifiedImageError:
            raise InputError(f"Cannot read {name}, which is damaged or is not an image.") from None
        except (*_DAMAGE, Image.DecompressionBombError) as error:
            raise _damaged(name, error) from None
        progress(at / len(rows))
    parts = np.split(images, np.cumsum([len(split) for split in splits[:-1]], dtype=int))
    return [(part, np.array([label for *_, label in split])) for part, split in zip(parts, splits, strict=True)]


def _joined(parts: Sequence[Labelled]) -> Labelled:
    return np.concatenate([images for images, _ in parts]), np.concatenate([labels for _, labels in parts])
