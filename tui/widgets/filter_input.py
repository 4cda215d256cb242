"""The filter line, with completion."""

import asyncio

from textual.binding import Binding
from textual.suggester import Suggester
from textual.widgets import Input

from store.filters import complete
from tui.session import Session


class FilterInput(Input):
    BINDINGS = [
        Binding("tab", "complete", "Complete", tooltip="Complete the key or value"),
        Binding("enter", "screen.accept_filter", "Done", tooltip="Keep the filter and go to the table"),
        Binding("down", "screen.accept_filter", show=False),
        Binding("escape", "screen.clear_filter", "Clear", tooltip="Clear the filter"),
    ]

    def __init__(self, session: Session) -> None:
        placeholder = "press / to filter, or f to pick one"
        super().__init__(session.view.filter, placeholder, id="filter", compact=True, select_on_focus=False)
        self.cursor_blink = False
        self.suggester = _FirstCompletion(session)
        self._session = session

    def action_complete(self) -> None:
        if completions := complete(self._session.board, self.value):
            self.value = completions[0]
            self.cursor_position = len(self.value)


class _FirstCompletion(Suggester):
    def __init__(self, session: Session) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._session = session

    async def get_suggestion(self, value: str) -> str | None:
        if value.endswith(" "):
            return None
        completions = await asyncio.to_thread(complete, self._session.board, value)
        return completions[0] if completions and completions[0].lower().startswith(value.lower()) else None
