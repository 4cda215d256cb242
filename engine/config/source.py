"""FILE:FUNCTION, and what can be learnt of that function without running its file."""

import ast
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path

from engine.errors import InputError, unknown

USER_METHOD_REVISION = 2
"""Raise it when users' methods are called or scored differently. Their earlier rows are then measured again."""
_LARGEST_FILE = 4 << 20


def is_source(text: str) -> bool:
    return bool(re.search(r"\.py(:[^/]*)?$", text.strip()))


@dataclass(frozen=True)
class Source:
    """A function in a user's file, which is written FILE.py:FUNCTION."""

    path: Path
    function: str

    def __str__(self) -> str:
        return f"{self.path}:{self.function}"

    @property
    def name(self) -> str:
        return self.function.replace("_", "-")

    @classmethod
    def parse(cls, text: str) -> "Source":
        file, _, function = text.strip().rpartition(".py")
        if not is_source(text) or not function[1:]:
            raise InputError(f"Name a file and a function in it, as in my_file.py:my_function, not {text!r}.")
        return cls(Path(os.path.expanduser(f"{file}.py")).resolve(), function[1:])

    def definition(self, tree: ast.Module | None = None) -> ast.FunctionDef | ast.ClassDef:
        """In `tree`, or else in the file as it is now."""
        body = (tree or read_python(self.path)[1]).body
        found = {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        if self.function not in found:
            raise unknown(f"function in {self.path.name}", self.function, found)
        return found[self.function]


def read_python(path: Path) -> tuple[str, ast.Module]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is over {_LARGEST_FILE >> 20} MB, the limit for a Python file.")
    try:
        text = decode_source(path.read_bytes())
        return text, parsed(text)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno or 1}: {error.msg}.") from None
    except ValueError as error:
        raise InputError(f"Cannot read {path} as Python: {error}.") from None


@lru_cache(maxsize=512)
def parsed(text: str) -> ast.Module:
    """Cached, because the launch form reads a method's files at each keystroke. So nothing may change the tree."""
    return ast.parse(text)
