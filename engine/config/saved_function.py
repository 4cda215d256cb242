"""The file that stands for a function from a notebook, a REPL or a script's `__main__`.

It looks like a user's file, so that it can be named as FILE.py:FUNCTION and has a signature and imports to read.
It is never executed. What runs is the pickled function in its first line, or beside it if that is large.
"""

import base64
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from engine.errors import InputError

_MARK = "# Saved by unlearn_tui.run: "


@dataclass(frozen=True)
class SavedFunction:
    """The first line of such a file."""

    name: str
    fingerprint: str
    """Of the function and of all that it uses. It stands for the file's text in a version."""
    folders: list[str]
    """Where the session looked for modules."""
    base64: str
    """The pickle. It is empty if that is in a file of its own."""
    python: str = sys.implementation.cache_tag
    """The pickle holds bytecode, which no other minor version can run."""

    @property
    def line(self) -> str:
        return _MARK + json.dumps(asdict(self))

    def pickled(self, file: Path) -> bytes:
        if self.python != sys.implementation.cache_tag:
            raise InputError(f"{self.name} was saved by another Python ({self.python}). Call run from this one.")
        if self.base64:
            return base64.b64decode(self.base64)
        if not pickle_beside(file).is_file():
            raise InputError(f"The values that {self.name} uses are in {pickle_beside(file)}, which is not here.")
        return pickle_beside(file).read_bytes()


def pickle_beside(file: Path) -> Path:
    return file.with_suffix(".pickle")


def read_saved(text: str) -> SavedFunction | None:
    """None for an ordinary Python file."""
    if not text.startswith(_MARK):
        return None
    return SavedFunction(**json.loads(text.partition("\n")[0].removeprefix(_MARK)))
