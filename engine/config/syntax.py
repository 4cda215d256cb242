"""Digests of Python code that ignore comments, docstrings and layout, and are the same on every Python version."""

import ast
from collections.abc import Collection, Iterator

from engine.digest import digest

_NOT_CODE = ("kind", "type_comment", "type_ignores", "ctx", "str")


def syntax_digest(tree: ast.AST, without: Collection[str] = ()) -> str:
    """`without` names fields of nodes to leave out, such as `annotation`."""
    words, todo = [], [tree]
    while todo:
        node = todo.pop()
        words.append(type(node).__name__)
        if isinstance(node, ast.Constant):
            words.append(hex(node.value) if type(node.value) is int else ascii(node.value))
            continue
        for name, values in _fields(node):
            if name not in without:
                words += [name, *("node" if isinstance(each, ast.AST) else ascii(each) for each in values)]
                todo += [each for each in values if isinstance(each, ast.AST)]
    return digest(words)


def _fields(node: ast.AST) -> Iterator[tuple[str, list[object]]]:
    """Without the empty ones, since each Python version adds some."""
    for name in sorted(node._fields):
        value = getattr(node, name, None)
        if value is None or name in _NOT_CODE:
            continue
        values = value if isinstance(value, list) else [value]
        if kept := [each for each in values if not _does_nothing(each, node)]:
            yield name, kept


def _does_nothing(node: object, parent: ast.AST) -> bool:
    if isinstance(parent, ast.JoinedStr):  # Some Python versions put empty pieces in f-strings.
        return isinstance(node, ast.Constant) and node.value == ""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
