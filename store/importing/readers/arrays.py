"""Finds the arrays in a file that may be margins. The engine reads and scores them."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from store.errors import StoreError
from store.importing.options import NoResults

SUFFIXES = (".npy", ".npz", ".pt", ".pth", ".safetensors")


@dataclass(frozen=True)
class Array:
    """An array of two dimensions, by its file."""

    path: Path
    member: str = ""
    """Its name within an .npz."""

    @property
    def name(self) -> str:
        return f"{self.path.name}/{self.member}" if self.member else self.path.name


def arrays_in(path: Path) -> list[Array]:
    """Those that may be margins. Only NumPy's files show their shape without torch."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz"):
        return [Array(path)]
    try:
        if suffix == ".npy":
            array = np.lib.format.open_memmap(path, mode="r")
            if array.ndim != 2:
                is_list = array.ndim == 1 and array.dtype.kind in "iu"
                hint = ", which looks like a list of indices" if is_list else ""
                raise NoResults(f"It holds {array.dtype} of shape {array.shape}{hint}. Margins are models × examples.")
            return [Array(path)]
        with ZipFile(path) as archive:
            found = [Array(path, name[:-4]) for name in archive.namelist() if _dimensions(archive, name) == 2]
    except (ValueError, EOFError, BadZipFile) as error:
        raise StoreError(f"It cannot be read as an array of numbers: {str(error).partition('. ')[0]}.") from None
    if not found:
        raise NoResults("It holds no array of two dimensions. Margins are models × examples.")
    return found


def _dimensions(archive: ZipFile, name: str) -> int:
    with archive.open(name) as member:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        return len(read(member)[0])
