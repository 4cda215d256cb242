"""A framed plot with its legend. plotext is imported only when there is something to draw."""

from typing import TYPE_CHECKING

from rich.text import Text
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from tui.formatting.text import plain

if TYPE_CHECKING:
    from tui.plots.figure import Figure, Tone

_RESULT_COLOURS = ("primary", "warning", "secondary", "success", "error")


class Plot(Widget):
    """Shows a `Figure`, or a message where there is none."""

    DEFAULT_CLASSES = "panel"
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.figure: Figure | None = None
        self._message = self._footer = ""
        self._legend: list[Text] = []
        self._drawn: tuple[object, list[Text]] = (None, [])

    def show(self, figure: "Figure | None", message: str = "", title: str = "", footer: str = "") -> None:
        """Without a figure, the message says why, and which key helps."""
        self.figure, self._message, self._drawn = figure, message, (None, [])
        self._footer = plain(footer)
        self.border_title = Content(plain(title or (figure.title if figure else "")))
        self.on_resize()

    def on_resize(self) -> None:
        """A histogram's legend goes in the frame if it fits, which leaves a line more for the bars."""
        self._legend = []
        if self.figure:
            from tui.plots.terminal import legend

            self._legend = legend(self.figure, self._colour, self.size.width - 2)
        is_framed = self.figure is not None and self.figure.series[0].is_histogram and len(self._legend) == 1
        self.border_subtitle = Content.from_rich_text(self._legend.pop()[1:-1]) if is_framed else Content(self._footer)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._drawn[0] != (key := (self.size, self.app.theme, len(self._legend))):
            self._drawn = key, self._draw()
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
        from tui.plots.terminal import draw

        key = self._legend[: max(1, height // 4)]
        return key + draw(self.figure, width, height - len(key), self._colour, self.background_colors[1].hex)

    def _colour(self, tone: "Tone") -> str:
        names = {"base": "bars", "muted": "muted", "good": "success", "bad": "error"}
        name = _RESULT_COLOURS[tone % len(_RESULT_COLOURS)] if isinstance(tone, int) else names[tone]
        return self.app.theme_variables[name]
