"""The filter line, with completion."""

from collections.abc import Sequence

from textual.binding import Binding
from textual.suggester import SuggestionReady
from textual.widgets import Input

from store.ranking.filters import LONGEST_FILTER, TOO_LONG


class FilterInput(Input):
    """The input above the table. Its screen applies and completes what is typed."""

    BINDINGS = [
        Binding("tab", "screen.complete_filter", "Complete", tooltip="Complete the key or value"),
        Binding("enter", "screen.accept_filter", "Done", tooltip="Keep the filter and go to the table"),
        Binding("down", "screen.accept_filter", show=False),
        Binding("escape", "screen.clear_filter", "Clear", tooltip="Clear the filter"),
    ]

    def __init__(self) -> None:
        placeholder = "press / to filter, or f to pick one"
        super().__init__("", placeholder, id="filter", compact=True, select_on_focus=False, max_length=LONGEST_FILTER)
        self.cursor_blink = False

    def restricted(self) -> None:
        """A key or a paste would have made it too long."""
        self.app.clear_notifications()
        self.notify(TOO_LONG, severity="error")

    def suggest(self, typed: str, completions: Sequence[str]) -> None:
        """Shows the rest of the first completion after the cursor."""
        if completions and not typed.endswith(" ") and completions[0].lower().startswith(typed.lower()):
            self.post_message(SuggestionReady(typed, completions[0]))
