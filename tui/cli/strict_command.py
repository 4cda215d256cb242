"""Commands that refuse an option with two values, where the parser would silently keep the last."""

from copy import copy
from typing import Any

from typer.core import TyperCommand, TyperOption

from engine.errors import InputError


class StrictCommand(TyperCommand):
    """Parses the arguments once more, collecting every value of each option, to find one that was given two."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [each for each in self.params if isinstance(each, TyperOption) and not (each.multiple or each.is_flag)]
        collecting = copy(self)
        collecting.params = [_collecting(each) if each in single else each for each in self.params]
        given = collecting.make_parser(ctx).parse_args(list(args))[0]
        for option in single:
            first, *others = dict.fromkeys(given.get(str(option.name)) or [""])
            if others:
                raise InputError(
                    f"{option.opts[0]} is given as {first!r} and as {others[0]!r}, but takes one value. "
                    "Run one command for each."
                )
        return super().parse_args(ctx, args)


def _collecting(option: Any) -> Any:
    option = copy(option)
    option.multiple = True
    return option
