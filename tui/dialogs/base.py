"""The frame that every dialog shares."""

from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input

from tui.formatting.text import plain

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer | None]):
    """A titled box, with its keys along the bottom edge. Subclasses yield their widgets from `body`."""

    BINDINGS = [Binding("escape", "close", "Close")]

    def __init__(self, title: str, keys: str = "esc close") -> None:
        super().__init__()
        self._heading, self._keys = title, keys

    def body(self) -> ComposeResult:
        yield from ()

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title, box.border_subtitle = Content(plain(self._heading)), Content(self._keys)
            yield from self.body()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss(None)


def text_input(value: str = "", placeholder: str = "", id: str | None = None) -> Input:
    """One line high. Its cursor does not blink, so that an idle dashboard sends nothing."""
    field = Input(value, placeholder, id=id, compact=True)
    field.cursor_blink = False
    return field
