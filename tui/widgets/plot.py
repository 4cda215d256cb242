"""A framed plot with its legend. plotext is imported only when there is something to draw."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from tui.text import plain

if TYPE_CHECKING:
    from tui.plots.figure import Figure, Tone

_RESULT_COLOURS = ("primary", "warning", "secondary", "success", "error")


class Plot(Widget):
    DEFAULT_CLASSES = "panel"
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.figure: Figure | None = None
        self._message = ""
        self._drawn: tuple[object, list[Text]] = (None, [])

    def show(self, figure: "Figure | None", message: str = "", title: str = "") -> None:
        """Without a figure, the message says why, and which key helps."""
        self.figure, self._message, self._drawn = figure, message, (None, [])
        self.border_title = Content(plain(title or (figure.title if figure else "")))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._drawn[0] != (self.size, self.app.theme):
            self._drawn = (self.size, self.app.theme), self._draw()
        lines = self._drawn[1]
        strip = Strip(lines[y].render(self.app.console) if y < len(lines) else []).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)

    def _draw(self) -> list[Text]:
        width, height = self.size
        if self.figure is None:
            message = Text.assemble((plain(self._message), self._colour("muted")))
            lines = list(message.wrap(self.app.console, max(1, width), justify="center"))
            return [Text()] * ((height - len(lines)) // 2) + lines
        if width < 12 or height < 4:
            return []
        from tui.plots.terminal import draw, legend

        key = legend(self.figure, self._colour, width)[: max(1, height // 4)]
        return key + draw(self.figure, width, height - len(key), self._colour, self.background_colors[1].hex)

    def _colour(self, tone: "Tone") -> str:
        names = {"base": "bars", "muted": "muted", "good": "success", "bad": "error"}
        name = _RESULT_COLOURS[tone % len(_RESULT_COLOURS)] if isinstance(tone, int) else names[tone]
        return self.app.theme_variables[name]
