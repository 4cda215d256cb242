"""Finds the model families. Any folder of the engine that has a `rules.py` is one."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.config.family_modules import module_of
from engine.config.options import Option

if TYPE_CHECKING:
    from engine.config.family_rules import Rules


@cache
def families() -> tuple[str, ...]:
    return tuple(sorted(path.parent.name for path in Path(__file__).parents[1].glob("*/rules.py")))


def rules_of(family: str) -> "Rules":
    return module_of(family, "rules").RULES


def flags_of(family: str) -> tuple[Option, ...]:
    """The task options that only this family has. Its `options.py` is quick to import, since every command does."""
    return module_of(family, "options").FLAGS
