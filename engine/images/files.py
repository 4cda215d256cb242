"""A folder, an archive or a single file, seen alike as named files."""

import os
import pickle
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

from engine.digest import digest
from engine.errors import InputError

Files = dict[PurePosixPath, Callable[[], bytes]]

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
DAMAGE = (OSError, EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error, pickle.UnpicklingError)
_MOST_FILES = 2_000_000
_ENCRYPTED = 1
"""A zip entry's flag."""


@contextmanager
def open_files(path: Path) -> Iterator[Files]:
    """Nothing is ever extracted to disk."""
    if path.is_dir():
        yield _visible({file.relative_to(path).as_posix(): file.read_bytes for file in _walk(path)})
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            if any(each.flag_bits & _ENCRYPTED for each in archive.infolist()):
                raise InputError(f"{path.name} has a password. Unpack it, and name its folder.")
            yield _visible(
                {each.filename: partial(archive.read, each) for each in archive.infolist() if not each.is_dir()}
            )
    elif path.name.lower().endswith(ARCHIVE_SUFFIXES):
        # One pass, because a compressed stream would be unpacked again for every seek backwards.
        with tarfile.open(path) as stream:
            contents = {
                each.name: file.read() for each in stream if each.isfile() and (file := stream.extractfile(each))
            }
        yield _visible({name: partial(bytes, content) for name, content in contents.items()})
    else:
        yield {PurePosixPath(path.name): path.read_bytes}


def damaged(name: object, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0].rstrip(":. ")[:120] or "it ends too soon"
    return InputError(f"Cannot read {name}, which may be damaged or cut short: {cause}.")


def stamp(path: Path) -> str:
    """Changes when the files do."""
    files = [(str(file), file.stat()) for file in (_walk(path) if path.is_dir() else [path])]
    return digest([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files])


def _walk(folder: Path) -> Iterator[Path]:
    seen, count = set(), 0
    for parent, folders, files in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        if (count := count + len(files) + 1) > _MOST_FILES:
            raise InputError(f"{folder} holds over {_MOST_FILES:,} files, which is the limit for a folder of data.")
        yield from (Path(parent, name) for name in sorted(files) if is_new and not name.startswith("."))


def _visible(files: dict[str, Callable[[], bytes]]) -> Files:
    """In order of name, without what file managers and notebooks leave behind."""
    named = {PurePosixPath(name): read for name, read in files.items()}
    return {
        name: named[name]
        for name in sorted(named, key=lambda name: name.parts)
        if not any(part.startswith((".", "__MACOSX")) for part in name.parts)
    }
