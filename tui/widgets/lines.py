"""A list with a cursor that draws only its visible lines, however long it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

_WHEEL_ROWS = 3


class Lines(Widget, can_focus=True):
    """A list whose rows are drawn on demand, by the function that `fill` is given."""

    DEFAULT_CSS = "Lines { height: 1fr; width: 1fr; }"
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("down,j", "step(1)", "Down", show=False),
        Binding("up,k", "step(-1)", "Up", show=False),
        Binding("pagedown,ctrl+d", "page(1)", "Page down", show=False),
        Binding("pageup,ctrl+u", "page(-1)", "Page up", show=False),
        Binding("home,g", "jump(0)", "First", show=False),
        Binding("end,G", "jump(-1)", "Last", show=False),
    ]

    @dataclass
    class HeadingClicked(Message):
        """A heading above the row `index` was clicked, at column `x`."""

        index: int
        x: int

    @dataclass
    class Chosen(Message):
        """The row under the cursor was clicked."""

        lines: "Lines"

    def __init__(self, id: str, on_move: Callable[[int], object] = lambda index: None) -> None:
        """`on_move` is called at once when the user moves the cursor, so that the next key finds it done."""
        super().__init__(id=id)
        self.count = self.cursor = self._top = 0
        self._on_move = on_move
        self._draw: Callable[[int, bool], Sequence[Text]] = lambda index, is_top: ()
        self._empty, self._style = "", Style()
        self._visible: list[tuple[int, bool, Text]] | None = None

    def fill(self, count: int, draw: Callable[[int, bool], Sequence[Text]], cursor: int, empty: str = "") -> None:
        """`draw` gives a row's line after any headings above it, and is told if the row is the top one shown."""
        self.count, self._draw, self._empty = count, draw, empty
        self.cursor = max(0, min(cursor, count - 1))
        self.redraw()

    def redraw(self) -> None:
        self._visible = None
        self.refresh()

    def action_step(self, rows: int) -> None:
        cursor = max(0, min(self.cursor + rows, self.count - 1))
        if cursor != self.cursor:
            self.cursor = cursor
            self.redraw()
            self._on_move(cursor)

    def action_page(self, pages: int) -> None:
        self.action_step(pages * max(1, self.size.height - 3))

    def action_jump(self, end: int) -> None:
        self.action_step(self.count if end else -self.count)

    def on_resize(self) -> None:
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self.action_step(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-_WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        offset, lines = event.get_content_offset(self), self._lines()
        if offset is not None and offset.y < len(lines):
            index, is_row, _ = lines[offset.y]
            if not is_row:
                self.post_message(self.HeadingClicked(index, offset.x - 1))
            elif index == self.cursor:
                self.post_message(self.Chosen(self))
            else:
                self.action_step(index - self.cursor)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual works `rich_style` out anew each time that it is read.
        self._style = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        lines, style, colours = self._lines(), self._style, self.app.theme_variables
        text = Text()
        if y < len(lines):
            index, is_row, line = lines[y]
            is_cursor = is_row and index == self.cursor
            text = Text.assemble(("▸" if is_cursor else " ", colours["primary"]), line)
            if is_cursor and (self.has_focus or not self.can_focus):
                style += Style(reverse=True) if self.app.no_color else Style(bgcolor=colours["cursor"])
        elif y == 1 and not self.count:
            text = Text(f"  {self._empty}", colours["muted"])
            text.stylize(text.style)
        strip = Strip(text.render(self.app.console)).apply_style(style)
        return strip.adjust_cell_length(self.size.width, style)

    def _lines(self) -> list[tuple[int, bool, Text]]:
        """The visible lines: each with its row, and whether it is the row itself or a heading."""
        if self._visible is None:
            height = self.size.height
            self._top = max(0, self.cursor - height + 1, min(self._top, self.count - height))
            self._top = min(self._top, self.cursor)
            drawn: dict[int, Sequence[Text]] = {}
            while True:
                self._visible = self._lay_out(height, drawn)
                if self._top >= self.cursor or (self.cursor, True) in (line[:2] for line in self._visible):
                    break
                self._top += 1
        return self._visible

    def _lay_out(self, height: int, drawn: dict[int, Sequence[Text]]) -> list[tuple[int, bool, Text]]:
        lines: list[tuple[int, bool, Text]] = []
        for index in range(self._top, min(self.count, self._top + height)):
            if len(lines) >= height:
                break
            if index == self._top or index not in drawn:
                drawn[index] = self._draw(index, index == self._top)
            *headings, row = drawn[index]
            lines += [*((index, False, heading) for heading in headings), (index, True, row)]
        return lines[:height]
