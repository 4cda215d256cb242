"""The status line and the path input that the import and export dialogs share."""

import asyncio
import os
from glob import escape, iglob
from itertools import islice

from textual.content import Content
from textual.suggester import Suggester
from textual.widgets import Input, Static

from tui.dialogs.base import text_input
from tui.formatting.text import plain

_MOST_CANDIDATES = 2000


class Status(Static):
    """The lines under a form that describe the choice, or say what went wrong."""

    DEFAULT_CSS = "Status { height: 4; border-top: solid $foreground 20%; padding: 0 1; }"

    def say(self, text: object, is_error: bool = False) -> None:
        words = plain(" ".join(str(text).split()))
        self.update(Content.styled(f"! {words}", "$error") if is_error else Content(words))


class PathSuggester(Suggester):
    """Completes a path as far as the files that start with it agree."""

    def __init__(self) -> None:
        super().__init__(use_cache=False, case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        return await asyncio.to_thread(_completed, value)


def path_input(value: str = "", placeholder: str = "") -> Input:
    field = text_input(value, placeholder)
    field.suggester = PathSuggester()
    return field


def _completed(typed: str) -> str | None:
    start = os.path.expanduser(typed)
    found = list(islice(iglob(escape(start) + "*"), _MOST_CANDIDATES))  # noqa: PTH207
    if not found or len(found) == _MOST_CANDIDATES:
        return None
    rest = os.path.commonprefix(found)[len(start) :]  # noqa: RUF071
    is_folder = len(found) == 1 and os.path.isdir(found[0])  # noqa: PTH112
    return f"{typed}{rest}/" if is_folder else typed + rest
