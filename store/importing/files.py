"""Finds the files that an import names, and those in its folders that may hold results."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from store.errors import StoreError
from store.export.bundle import SUFFIX as BUNDLE_SUFFIX
from store.importing.deciding.margins import speaks_of_margins
from store.importing.readers import arrays
from store.importing.readers.formats import open_unlearning
from store.importing.readers.registry import readable_suffixes

MOST_FILES = 20_000
MOST_FOLDER_DEPTH = 16
_NOT_RESULTS = re.compile(r".*(config|tokenizer|vocab|tokens|merges|trainer_state|\.index\.|metadata|requirements).*")


def find_files(paths: Sequence[Path]) -> dict[Path, Path | None]:
    """Each file once, with the folder that it was found in unless it was named itself."""
    files: dict[Path, Path | None] = {}
    for given in paths:
        path = Path(os.path.realpath(os.path.expanduser(given)))
        if not path.is_dir() and not path.is_file():
            raise StoreError(f"There is no file or folder {given}.")
        for file in _walk(path) if path.is_dir() else [path]:
            summary = open_unlearning.summary_path(file)
            files.setdefault(summary if summary and summary.is_file() else file, path if path.is_dir() else None)
            if len(files) > MOST_FILES:
                raise StoreError(
                    f"{given} holds more than {MOST_FILES:,} files to read. Import its folders one by one."
                )
    return files


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    if depth > MOST_FOLDER_DEPTH:
        raise StoreError(f"{folder} lies more than {MOST_FOLDER_DEPTH} folders deep, which is the limit.")
    paths = sorted(folder.iterdir())
    # Most of torch's files are weights, but not those beside the oracles' margins.
    of_margins = {".npy", ".npz", *(path.suffix.lower() for path in paths if "oracle" in path.name)}
    for path in paths:
        suffix = path.suffix.lower()
        if path.name.startswith((".", "~$")) or path.name == "site-packages":
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, depth + 1)
        elif path.is_file() and suffix in arrays.SUFFIXES:
            if suffix in of_margins or speaks_of_margins(path):
                yield path
        elif path.is_file() and _may_be_table(path):
            yield path


def _may_be_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    is_ruled_out = suffix in (".json", ".txt") and _NOT_RESULTS.match(path.name)
    return suffix in (*readable_suffixes(), BUNDLE_SUFFIX) and not is_ruled_out
