"""The ranked table. The top row's group keeps its heading in view."""

from collections.abc import Callable

from rich.text import Text

from tui.formatting.group_layout import GroupLayout
from tui.formatting.text import Palette
from tui.state.session import Session
from tui.widgets.lines import Lines


class RankingTable(Lines):
    """Shows the session's ranking, with a heading and columns for each group."""

    def __init__(self, session: Session, on_move: Callable[[int], object]) -> None:
        super().__init__("table", on_move)
        self._session, self._palette = session, Palette()
        # The session moves on while another screen is in front, and this one may be drawn before it is told.
        self._ranking = session.ranking
        self._layouts: dict[tuple[int, int], GroupLayout] = {}
        self.scrolled = 0

    def show(self, palette: Palette) -> None:
        self._ranking, self._palette, self._layouts = self._session.ranking, palette, {}
        empty = "No result passes the filter. Press Esc to clear it."
        self.fill(len(self._ranking), self._draw_row, self._session.cursor, empty)

    def layout_at(self, index: int) -> GroupLayout:
        session, width = self._session, self.size.width - 1
        rows = self._ranking.group_of(index)
        if (rows.start, width) not in self._layouts:
            layout = GroupLayout(self._ranking, rows, width, self._palette, session.hidden, self.scrolled)
            self._layouts[rows.start, width] = layout
        return self._layouts[rows.start, width]

    def _draw_row(self, index: int, is_top: bool) -> list[Text]:
        ranking, layout = self._ranking, self.layout_at(index)
        row = ranking.row(index)
        line = Text.assemble(*layout.line(index, row, row.result.id in self._session.marks))
        if is_top:
            return [layout.heading(), *layout.header(), line]
        if index == ranking.group_of(index).start:
            return [Text(), layout.heading(), *layout.header(), line]
        return [line]
