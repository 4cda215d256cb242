"""What is on the screen while another process keeps the dashboard from reading the store for the first time."""

from collections.abc import Callable

from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from store.db.lock import StoreLock

_LOOK_SECONDS = 0.1


class WaitingApp(App[bool], inherit_bindings=False):
    """Names the lock's holder. It ends with True once the store has been read, and with nothing if the user quits."""

    CSS = "Screen { align: center middle; } Static { max-width: 76; text-align: center; }"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("q,ctrl+c,ctrl+q", "quit")]

    def __init__(self, lock: StoreLock, is_over: Callable[[], bool]) -> None:
        super().__init__(ansi_color=True)
        self._lock, self._is_over, self._said = lock, is_over, ""
        self._text = Static(markup=False)

    def compose(self) -> ComposeResult:
        yield self._text

    def on_mount(self) -> None:
        self._look()
        self.set_interval(_LOOK_SECONDS, self._look)

    def _look(self) -> None:
        if self._is_over():
            self.exit(True)
        elif self._lock.waiting not in ("", self._said):
            self._said = self._lock.waiting
            self._text.update(f"{self._said}\n\nThe dashboard opens as soon as the store is free. Press q to quit.")
