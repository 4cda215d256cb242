"""Margin arrays: one safetensors file for each ensemble, named after its content and never changed."""

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from store.database import Store
from store.errors import StoreError
from store.files import write_whole

Array = NDArray[Any]

# A file is written before the result that names it.
_UNNAMED_GRACE_SECONDS = 24 * 3600


def save_margins(store: Store, arrays: Mapping[str, Array]) -> str:
    """Returns the name to put in a result's details, under `margins` or `oracle_margins`."""
    content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    path = margins_path(store, margins_name(content))
    if path.exists() and path.read_bytes() == content:
        path.touch()
    else:
        write_whole(path, content, durable=True)
    return path.stem


def load_split(store: Store, name: str, split: str) -> dict[str, Array]:
    """A split's arrays; docs/store.md lists them."""
    path = margins_path(store, name)
    try:
        with safe_open(path, "numpy") as file:
            keys = [key for key in file.keys() if key.startswith(f"{split}/")]  # noqa: SIM118
            return {key.removeprefix(f"{split}/"): file.get_tensor(key) for key in keys}
    except (OSError, SafetensorError):
        raise StoreError(f"The margins in {path} are missing or damaged. Run the result with --again.") from None


def margins_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def margins_path(store: Store, name: str) -> Path:
    return store.home / "margins" / f"{Path(name).name}.safetensors"


def remove_unnamed_margins(store: Store) -> None:
    """Removes the files that no result names any more."""
    with store.read() as connection:
        query = """
            SELECT DISTINCT unnest(details ->> ['margins', 'oracle_margins']) FROM results
            WHERE contains(details, 'margins"')
        """
        named = {name for (name,) in connection.execute(query).fetchall()}
        for path in (store.home / "margins").glob("*"):
            if path.stem not in named and time.time() - path.stat().st_mtime > _UNNAMED_GRACE_SECONDS:
                path.unlink()
