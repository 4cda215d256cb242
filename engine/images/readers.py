"""Finds labelled images in the layouts that they are published in."""

import io
import json
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.images.files import ARCHIVE_SUFFIXES, DAMAGE, Files, damaged, open_files
from engine.images.folders import class_folders, food101, objectnet
from engine.images.listing import Encoded, Labelled, Listing, Progress, Split, decoded, split_up

LAYOUTS = "an official archive or folder, Parquet files, a folder for each class, or .npz"

_CIFAR_RECORD = 1 + 3 * 32 * 32
_STL_SIDE = 96
_CLASS_LISTS = ("classes.txt", "class_names.txt", "batches.meta.txt")


def read_data(path: Path, progress: Progress) -> list[Labelled]:
    """The training examples and, if the files set some apart, the validation ones."""
    with open_data(path) as listing:
        return decoded(listing.splits, progress)


@contextmanager
def open_data(path: Path, tests_only: bool = False) -> Iterator[Listing]:
    """Decodes nothing yet. With `tests_only`, training examples may be left out where there are others."""
    try:
        with open_files(path) as files:
            for reader in (_cifar, _stl10, _parquet, _npz, food101, objectnet, class_folders):
                if listing := reader(files, tests_only):
                    listing.names = listing.names or _listed_names(files)
                    yield listing
                    return
    except DAMAGE as error:
        raise damaged(path, error) from None
    archives = [name for name in files if name.name.lower().endswith(ARCHIVE_SUFFIXES)]
    if not path.is_dir() or len(archives) != 1:
        raise InputError(f"Found no data in {path}. It may be {LAYOUTS}.")
    with open_data(path / archives[0], tests_only) as listing:
        yield listing


def _listed_names(files: Files) -> list[str]:
    lists = (name for name in files if name.name.lower() in _CLASS_LISTS)
    nearest = min(lists, key=lambda name: len(name.parts), default=None)
    lines = files[nearest]().decode("utf-8-sig", "replace").splitlines() if nearest else []
    return [line.strip() for line in lines if line.strip()]


def _cifar(files: Files, tests_only: bool) -> Listing | None:
    first = next((name for name in files if re.fullmatch(r"(data_batch_\d|test_batch)(\.bin)?", name.name)), None)
    if first is None:
        return None
    batches = []
    for stem in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        name = first.with_stem(stem)
        if name not in files:
            raise InputError(f"{name.name} is missing from the CIFAR-10 files.")
        try:
            batches.append(_cifar_batch(files[name](), is_binary=bool(name.suffix)))
        except (*DAMAGE, KeyError, TypeError) as error:
            raise damaged(name.name, error) from None
    if len({len(labels) for _, labels in batches}) > 1:
        raise InputError("The CIFAR-10 batches differ in size, so one of them is cut short.")
    train = (np.concatenate(parts) for parts in zip(*batches[:-1], strict=True))
    return Listing([Split(*train), Split(*batches[-1])], layout="cifar10")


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


def _stl10(files: Files, tests_only: bool) -> Listing | None:
    """Its images are stored column by column, and its labels run from 1."""
    first = next((name for name in files if name.name == "test_X.bin"), None)
    if first is None:
        return None
    splits = []
    parts = ["test"] if tests_only else ["train", "test"]
    for part in parts:
        names = [first.with_stem(f"{part}_{kind}") for kind in "Xy"]
        if missing := sorted(set(names) - files.keys()):
            raise InputError(f"{missing[0].name} is missing from the STL-10 files.")
        pixels, labels = (np.frombuffer(files[name](), np.uint8) for name in names)
        images = pixels.reshape(len(labels), 3, _STL_SIDE, _STL_SIDE).transpose(0, 3, 2, 1)
        splits.append(Split(images, labels.astype(np.int64) - 1))
    return Listing(splits, layout="stl10")


def _parquet(files: Files, tests_only: bool) -> Listing | None:
    names = [name for name in files if name.suffix.lower() == ".parquet"]
    if not names:
        return None
    # One file's images are in memory at a time.
    listing, shard = Listing([]), lru_cache(maxsize=1)(lambda name: _parquet_columns(name, files[name]()))

    def image(name: PurePosixPath, row: int) -> bytes:
        value = shard(name)[0][row].as_py()
        encoded = value.get("bytes") if isinstance(value, dict) else value
        if not isinstance(encoded, bytes):
            raise InputError(f"{name}, row {row}: there is no encoded image.")
        return encoded

    for shards in split_up(names, _words, tests_only):
        totals = {match[1] for name in shards if (match := re.search(r"-of-(\d+)", name.name))}
        if totals and len(shards) not in map(int, totals):
            raise InputError(f"Expected {int(max(totals))} files like {shards[0].name}, and found {len(shards)}.")
        images, labels = [], []
        for name in shards:
            _, own_labels, listing.names = shard(name)
            images += [Encoded(f"{name}, row {row}", partial(image, name, row)) for row in range(len(own_labels))]
            labels += own_labels
        listing.splits.append(Split(images, np.array(labels)))
    return listing


def _parquet_columns(name: PurePosixPath, content: bytes) -> tuple[Any, list[Any], list[str]]:
    """The images, the labels, and the classes' names if Hugging Face's `datasets` wrote them."""
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise damaged(name, error) from None
    images, labels = (
        _first(wanted, table.column_names, f"{name} has no column")
        for wanted in (("img", "image"), ("label", "fine_label", "labels"))
    )
    features = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return table[images], table[labels].to_pylist(), features.get(labels, {}).get("names", [])


def _npz(files: Files, tests_only: bool) -> Listing | None:
    names, listing = [name for name in files if name.suffix.lower() == ".npz"], Listing([])
    if not names:
        return None
    for name, *others in split_up(names, _words, tests_only):
        if others:
            raise InputError(f"Both {name} and {others[0]} could be the data. Name one of them.")
        with np.lib.npyio.NpzFile(io.BytesIO(files[name]())) as arrays:
            if "classes" in arrays and arrays["classes"].dtype.kind in "US":
                listing.names = arrays["classes"].astype(str).ravel().tolist()
            for keys in split_up(list(arrays), _words, tests_only):
                words = {word: key for key in keys for word in _words(key)}
                inputs, labels = (
                    arrays[words[_first(wanted, words, f"{name} holds {', '.join(keys)}, and no array")]]
                    for wanted in (("x", "images", "inputs", "data"), ("y", "labels", "targets"))
                )
                listing.splits.append(Split(inputs, labels))
    return listing


def _words(name: object) -> list[str]:
    return re.split(r"[^a-z]+", str(name).lower())


def _first(wanted: Sequence[str], present: Iterable[str], complaint: str) -> str:
    for name in wanted:
        if name in present:
            return name
    raise InputError(f"{complaint} named {' or '.join(wanted)}.")
