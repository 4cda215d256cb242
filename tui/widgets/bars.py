"""One-line bars whose words can be clicked, and the meter of a job's progress."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from tui.formatting.text import Palette, bar

Item = tuple[Text, str]
"""Words, and the action that a click on them runs."""


class Bar(Widget):
    """Items on the left and on the right. Where room is short, the left ones go, but never the item `keep`."""

    DEFAULT_CSS = "Bar { height: 1; }"
    ALLOW_SELECT = False

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._content: tuple[Sequence[Item], Sequence[Item], int] = ((), (), 0)

    def fill(self, left: Sequence[Item], right: Sequence[Item] = (), keep: int = 0) -> None:
        if (left, right, keep) != self._content:
            self._content = left, right, keep
            self.refresh()

    def render_line(self, y: int) -> Strip:
        line = Text.assemble(*(text for text, _ in self._placed()))
        strip = Strip(line.render(self.app.console)).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)

    async def on_click(self, event: events.Click) -> None:
        x = event.x
        for text, action in self._placed():
            if 0 <= x < text.cell_len and action:
                await self.app.run_action(action, self.screen)
            x -= text.cell_len

    def _placed(self) -> list[Item]:
        left, right, keep = list(self._content[0]), self._content[1], self._content[2]
        while (gap := self.size.width - sum(text.cell_len for text, _ in [*left, *right])) < 0 and len(left) > 1:
            if keep < len(left) - 1:
                left.pop()
            else:
                left.pop(0)
                keep -= 1
        if gap < 0 and left:
            text = left[0][0].copy()
            text.truncate(max(1, text.cell_len + gap), overflow="ellipsis")
            left = [(text, left[0][1])]
        return [*left, (Text(" " * gap), ""), *right]


def meter(share: float, width: int, palette: Palette) -> Text:
    done = bar(share, width)
    return Text.assemble((done, palette.accent), ("─" * (width - len(done)), palette.muted))
