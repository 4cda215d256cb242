"""Asking before a large change. Only `y` agrees, so that a stray Enter does not."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from tui.dialogs.base import Dialog
from tui.formatting.text import plain


class Confirm(Dialog[bool]):
    """Asks a question, and answers True if the user agrees."""

    BINDINGS = [Binding("y,Y", "agree"), Binding("n,N,q", "close")]

    def __init__(self, title: str, question: str) -> None:
        super().__init__(title, "y yes · n or esc no")
        self._question = question

    def body(self) -> ComposeResult:
        yield Static(Content(plain(self._question)))

    def action_agree(self) -> None:
        if self.is_active:
            self.dismiss(True)
