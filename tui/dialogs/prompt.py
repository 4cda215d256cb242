"""Asking for one line of text."""

from textual.app import ComposeResult
from textual.widgets import Input

from tui.dialogs.base import Dialog, text_input


class Prompt(Dialog[str]):
    """Asks for one line of text, and answers with it."""

    def __init__(self, title: str, value: str = "") -> None:
        super().__init__(title, "enter accept · esc close")
        self._value = value

    def body(self) -> ComposeResult:
        yield text_input(self._value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if event.value.strip() and self.is_active:
            self.dismiss(event.value)
