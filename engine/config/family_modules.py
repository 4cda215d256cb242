"""Imports one of a family's modules."""

from importlib import import_module
from types import ModuleType


def module_of(family: str, name: str) -> ModuleType:
    """By a relative name, because `unlearn_tui` loads the engine under another one."""
    return import_module(f"...{family}.{name}", __name__)
