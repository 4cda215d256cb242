"""Margin arrays: one safetensors file for each ensemble, named after its content and never changed."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from store.db.database import Store
from store.db.results import Result
from store.errors import StoreError
from store.files import identity, write_whole

Array = NDArray[Any]

_NAME_LENGTH = 24
# A file is written before the result that names it.
_UNNAMED_GRACE_SECONDS = 24 * 3600


def save_margins(store: Store, arrays: Mapping[str, Array]) -> str:
    """Returns the name to put in a result's details, under `margins` or `oracle_margins`."""
    store.check_writable()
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
    if _is_whole(path):
        with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
            keys = [key for key in file.keys() if key.startswith(f"{split}/")]  # noqa: SIM118
            return {key.removeprefix(f"{split}/"): file.get_tensor(key) for key in keys}
    raise StoreError(f"The margins in {path} are missing or damaged. Import their result again, or use --again.")


def damaged_margins(store: Store, result: Result) -> Path | None:
    """A file that the result names, and that is missing or does not match its hash."""
    names = (result.details.get(key) for key in ("margins", "oracle_margins"))
    paths = (margins_path(store, str(name)) for name in names if name)
    return next((path for path in paths if not _is_whole(path)), None)


def check_margins(store: Store, results: Iterable[Result]) -> None:
    for result in results:
        if path := damaged_margins(store, result):
            raise StoreError(f"The margins of {result.method} in {path} are missing or damaged. {_remedy(result)}")


def _remedy(result: Result) -> str:
    if result.source != "measured":
        return "Import its file again."
    if command := result.details.get("command"):
        return f"Run `{command} --again` with the code that it had, import its bundle again, or delete the result."
    return "Run any result of its group with --again, or import its bundle again."


def _is_whole(path: Path) -> bool:
    try:
        return _hashed_name(path, identity(path)) == path.stem
    except OSError:
        return False


@lru_cache(maxsize=4096)
def _hashed_name(path: Path, version: object) -> str:
    """The name that a file's content should have. `version` only keys the cache, so a changed file is read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_NAME_LENGTH]


def margins_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_NAME_LENGTH]


def margins_path(store: Store, name: str) -> Path:
    return store.home / "margins" / f"{Path(name).name}.safetensors"


def remove_unnamed_margins(store: Store) -> None:
    """Removes the files that no result names any more, not even one in the trash."""
    store.check_writable()
    with store.read() as connection:
        query = """
            SELECT DISTINCT unnest(details ->> ['margins', 'oracle_margins']) FROM results
            WHERE contains(details, 'margins"')
        """
        named = {name for (name,) in connection.execute(query).fetchall()}
        for path in (store.home / "margins").glob("*"):
            if path.stem not in named and time.time() - path.stat().st_mtime > _UNNAMED_GRACE_SECONDS:
                path.unlink()
