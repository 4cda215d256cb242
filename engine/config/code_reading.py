"""What a user's method seems to use, from its code and that of the functions which it names."""

import ast
from collections.abc import Iterable
from functools import lru_cache

from engine.config.argument_roles import SUPPLIED, read_signature
from engine.config.snapshot import CodeSnapshot
from engine.config.source import parsed

GIVEN_ARGS = (*SUPPLIED, "num_classes", "batch_size")
"""The attributes of `args` that need no --set."""
VALIDATION_KEYS = ("val", "test")
"""In a dict of loaders."""


def args_read(snapshot: CodeSnapshot) -> list[str]:
    """The attributes of `args` that it may read and that only --set gives."""
    name = read_signature(snapshot.definition()).name_of("args")
    read = (
        node.attr
        for node in _reached(snapshot)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load) and getattr(node.value, "id", "") == name
    )
    return sorted(each for each in set(read) if each not in GIVEN_ARGS and not each.startswith("_"))


def method_notes(snapshot: CodeSnapshot, args: Iterable[str]) -> list[str]:
    """What the reader of its row should know. `args` names the attributes that were set."""
    signature = read_signature(snapshot.definition())
    notes = [signature.order_note] if signature.order_note else []
    if signature.takes("validation") or (signature.takes("loaders") and _names_validation(snapshot)):
        notes.append(
            "It was given the validation set, which is also scored. If it trains or tunes on that, "
            "its validation figures are not held out."
        )
    if unused := [name for name in args if not any(name in module.text for module in snapshot.modules.values())]:
        notes.append(f"Its code never names {', '.join(unused)}, so setting that may have done nothing.")
    return notes


def _names_validation(snapshot: CodeSnapshot) -> bool:
    return any(isinstance(node, ast.Constant) and node.value in VALIDATION_KEYS for node in _reached(snapshot))


def _reached(snapshot: CodeSnapshot) -> list[ast.AST]:
    """Functions are followed by their bare names, so this may hold a namesake too."""
    nodes, followed = list(ast.walk(snapshot.definition())), {snapshot.function}
    for node in nodes:  # It grows on the way.
        name = node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")
        if name and name not in followed:
            followed.add(name)
            for module in snapshot.modules.values():
                nodes += _definitions(module.text).get(name, ())
    return nodes


@lru_cache(maxsize=256)
def _definitions(text: str) -> dict[str, list[ast.AST]]:
    """The nodes of each function and class. Cached, because the launch form asks at each keystroke."""
    body = parsed(text).body
    return {node.name: list(ast.walk(node)) for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
