"""The filter line, with completion."""

import asyncio
from os.path import commonprefix

from textual.binding import Binding
from textual.suggester import Suggester
from textual.widgets import Input

from store.filters import complete
from tui.session import Session


class FilterInput(Input):
    BINDINGS = [
        Binding("tab", "complete", "Complete", tooltip="Complete the key or value"),
        Binding("enter", "screen.leave_filter", "Done", tooltip="Keep the filter and go to the table"),
        Binding("down", "app.focus('table')", show=False),
        Binding("escape", "screen.clear_filter", "Clear", tooltip="Clear the filter"),
    ]

    def __init__(self, session: Session) -> None:
        placeholder = "press / to filter, or f to pick one"
        super().__init__(session.view.filter, placeholder, id="filter", compact=True, select_on_focus=False)
        self.cursor_blink = False
        self.suggester = _FirstCompletion(session)
        self._session = session

    def action_complete(self) -> None:
        """As far as the completions agree, and then to the first."""
        if completions := complete(self._session.board, self.value):
            shared = commonprefix(completions)  # noqa: RUF071
            self.value = shared if len(shared) > len(self.value) else completions[0]
            self.cursor_position = len(self.value)


class _FirstCompletion(Suggester):
    def __init__(self, session: Session) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._session = session

    async def get_suggestion(self, value: str) -> str | None:
        if value.endswith(" "):
            return None
        completions = await asyncio.to_thread(complete, self._session.board, value)
        return next((each for each in completions if each.lower().startswith(value.lower())), None)
