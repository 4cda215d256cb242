"""A one-line field that holds one of a few values."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from tui.dialogs.picker import Choice, FromText, Picker
from tui.formatting.text import plain


class Selector(Widget, can_focus=True):
    """A field with a few values. Left and right step through them; space, a click or typing opens their list."""

    BINDINGS = [Binding("right", "step(1)"), Binding("left", "step(-1)")]

    @dataclass
    class Changed(Message):
        """The user has chosen another value."""

        selector: "Selector"

    def __init__(self, title: str, choices: Sequence[Choice], value: str, from_text: FromText | None = None) -> None:
        super().__init__()
        self._from_text = from_text
        self._title, self._choices, self.value = title, choices, value

    def render(self) -> Content:
        choice = next(each for each in self._choices if each.value == self.value)
        return Content.assemble(("‹ ", "$muted"), plain(choice.label), (" ›", "$muted"))

    def action_step(self, step: int) -> None:
        values = [choice.value for choice in self._choices]
        self._choose(values[(values.index(self.value) + step) % len(values)])

    def on_click(self) -> None:
        self._open("")

    def on_key(self, event: events.Key) -> None:
        if event.is_printable:
            event.stop()
            self._open(str(event.character).strip())

    def _open(self, typed: str) -> None:
        self.app.push_screen(Picker(self._title, self._choices, self.value, typed, self._from_text), self._choose)

    def _choose(self, value: str | None) -> None:
        is_new = all(choice.value != value for choice in self._choices)
        if value and is_new and self._from_text and (own := self._from_text(value)):
            self._choices = [*self._choices, own]
        if value is not None and value != self.value:
            self.value = value
            self.refresh()
            self.post_message(self.Changed(self))
