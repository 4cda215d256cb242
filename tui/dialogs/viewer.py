"""The dialog that shows help, a result's details, or a comparison."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from tui.dialogs.base import Dialog
from tui.widgets.plot import Plot

if TYPE_CHECKING:
    from tui.plots.figure import Figure


class Scroller(VerticalScroll):
    """A scrolling area that also takes vim's keys."""

    BINDINGS = [
        Binding("j", "scroll_down"),
        Binding("k", "scroll_up"),
        Binding("g", "scroll_home"),
        Binding("G", "scroll_end"),
    ]


class Viewer(Dialog[None]):
    """Shows read-only content, with an optional plot below it."""

    BINDINGS = [Binding("q,enter,question_mark", "close"), Binding("y", "copy"), Binding("w", "save_plot")]

    def __init__(
        self,
        title: str,
        content: RenderableType,
        copy: Callable[[], None] | None = None,
        plot: "tuple[Figure, Callable[[Figure], None]] | None" = None,
    ) -> None:
        """`plot` is a figure to show below, and the function that saves it."""
        keys = ["↑↓ scroll"]
        if copy:
            keys.append("y copy")
        if plot:
            keys.append("w save plot")
        super().__init__(title, " · ".join([*keys, "esc close"]))
        self._text, self._copy, self._plot = content, copy, plot

    def body(self) -> ComposeResult:
        with Scroller():
            yield Static(self._text)
            if self._plot:
                yield Plot("compared")

    def on_mount(self) -> None:
        if self._plot:
            self.query_one(Plot).show(self._plot[0])

    def action_copy(self) -> None:
        if self._copy:
            self._copy()

    def action_save_plot(self) -> None:
        if self._plot:
            self._plot[1](self._plot[0])
