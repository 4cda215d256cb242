"""Finds the readers in `formats/`, and chooses a file's by its suffix or else by its content."""

from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from store.importing.options import NoResults
from store.importing.readers import formats
from store.importing.readers.table import Reader, Table

_UNREAD_SUFFIXES = (".xls", ".ods", ".zip", ".gz", ".pdf", ".pkl", ".yaml", ".yml")
_BYTES_TO_RECOGNISE = 1 << 20


@cache
def all_readers() -> list[Reader]:
    return [import_module(f"{formats.__name__}.{module.name}").READER for module in iter_modules(formats.__path__)]


@cache
def readable_suffixes() -> set[str]:
    return {".txt", *(suffix for reader in all_readers() for suffix in reader.suffixes)}


def read_tables(path: Path) -> list[Table]:
    return _reader_for(path).read(path)


def _reader_for(path: Path) -> Reader:
    suffix = path.suffix.lower()
    general = [reader for reader in all_readers() if not reader.is_special_case]
    if suffix in _UNREAD_SUFFIXES:
        raise NoResults(f"{suffix} files are not read. Save the table as {', '.join(each.name for each in general)}.")
    with path.open("rb") as file:
        start = file.read(_BYTES_TO_RECOGNISE).decode("utf-8-sig", errors="replace").replace("\r", "")
    by_suffix = [reader for reader in all_readers() if suffix in reader.suffixes]
    usual = next((reader for reader in by_suffix if not reader.is_special_case), None)
    special = [reader for reader in by_suffix if reader.is_special_case]
    for reader in special if usual else general:
        if reader.recognises and reader.recognises(path, start):
            return reader
    return usual or next(reader for reader in general if ".csv" in reader.suffixes)
