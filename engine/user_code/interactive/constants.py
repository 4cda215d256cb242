"""Finds a constant that has another value in the caller's memory than in the file that a job would read."""

import ast
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from engine.config.snapshot import CodeSnapshot
from engine.errors import InputError

_PLAIN = (bool, int, float, str, tuple, list, dict, set, type(None))
_READING_METHODS = ("get", "items", "keys", "values", "copy")


def check_constants(snapshot: CodeSnapshot) -> None:
    """A constant is a literal at the top of a module or class, which the snapshot's code never changes."""
    trees = {name: ast.parse(module.text) for name, module in snapshot.modules.items()}
    changes = Counter(name for tree in trees.values() for name in _changed_names(tree))
    for name, tree in trees.items():
        loaded, path = sys.modules.get(name), Path(snapshot.modules[name].path)
        if Path(getattr(loaded, "__file__", None) or "").resolve() != path.resolve() or "*" in _changed_names(tree):
            continue
        for dotted, written, now in _literals(tree.body, loaded, name):
            is_constant = changes[dotted.rpartition(".")[2]] == 1 and written not in ([], {})
            if is_constant and isinstance(now, _PLAIN) and repr(now) != repr(written) and now != written:
                raise InputError(
                    f"{dotted} is {repr(now)[:80]} here, but a job would read {repr(written)[:80]} from {path.name}. "
                    "Make the value an argument of your function or, if you have edited the file, reload the module."
                )


def _literals(body: list[ast.stmt], holder: object, prefix: str) -> Iterator[tuple[str, object, object]]:
    """Each literal's dotted name, its value as written, and its value in `holder`."""
    for node in body:
        match node:
            case ast.ClassDef(name=name):
                yield from _literals(node.body, getattr(holder, name, None), f"{prefix}.{name}")
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError, TypeError, AttributeError):
                    yield f"{prefix}.{name}", ast.literal_eval(value), getattr(holder, name)


def _changed_names(tree: ast.Module) -> Iterator[str]:
    """A name each time that it is assigned, or that what it holds may be changed."""
    for node in ast.walk(tree):
        match node:
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                yield _name_of(node)
            case ast.Call(func=ast.Attribute(value, method)) if method not in _READING_METHODS:
                yield _name_of(value)
            case ast.alias(name="*"):
                yield "*"


def _name_of(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", None) or getattr(node, "attr", "")
