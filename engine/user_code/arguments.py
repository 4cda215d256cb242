"""The `args` of a method that was written for a script with argparse."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from engine.errors import InputError


class UnsetArgument(InputError, AttributeError):
    """An AttributeError too, so that `getattr` with a default and `hasattr` work."""


class Args(Namespace):
    """Its attributes are those that --set gave. Reading another says how to give it."""

    __slots__ = ("_read",)  # Which keeps it out of vars(args).

    def __init__(self, values: Mapping[str, Any], read: Sequence[str]) -> None:
        """`read` has the attributes that the method's code may read."""
        super().__init__(**values)
        self._read = read

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        message = f"Your method reads args.{name}, which is not set. Give it with --set {name}=VALUE."
        if others := [each for each in self._read if each != name and each not in vars(self)]:
            message += f"\nIts code may also read {', '.join(others)}."
        raise UnsetArgument(message)
