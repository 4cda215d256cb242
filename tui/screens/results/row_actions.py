"""The Results screen's keys that act on rows."""

import asyncio
import json

from textual.binding import Binding

from store.db.results import Result
from tui.dialogs.viewer import Viewer
from tui.launch.launcher import Launcher
from tui.screens.page import Page


class RowActions(Page):
    """The part of the Results screen that marks, compares, copies and re-runs rows."""

    KEYS = [
        Binding("p", "promote", "Promote", tooltip="Promote an estimate to a full run"),
        Binding("r", "rerun", "Re-run", tooltip="Open the launch form, filled in from this row"),
        Binding("space", "mark", "Mark", tooltip="Mark or unmark the row"),
        Binding("c", "compare", "Compare", tooltip="Compare the marked rows"),
        Binding("enter", "details", "Details", tooltip="Show the row's config, provenance and command"),
        Binding("v", "confirm", "Confirm", show=False, tooltip="Confirm the result on fresh seeds"),
        Binding("y", "copy", "Copy", show=False, tooltip="Copy the row's command, or else its JSON"),
    ]

    def __init__(self, launcher: Launcher) -> None:
        super().__init__()
        self._launcher = launcher

    def action_mark(self) -> None:
        self.session.toggle_mark()
        self.dashboard.move_to(self.session.cursor + 1)
        self.show()

    def action_details(self) -> None:
        from tui.formatting.details import describe

        if row := self.session.row:
            content = describe(self.session.board, row, self.palette)
            self.app.push_screen(Viewer(row.result.method, content, copy=self.action_copy))

    async def action_compare(self) -> None:
        from tui.formatting.details import compare

        results = self.session.marked
        if len(results) < 2:
            self.dashboard.tell("Mark two or more rows with space, then press c.")
            return
        plots, _ = await self.split_plots("forget", results)
        plot = (await asyncio.to_thread(plots.margins), self.save_figure) if plots else None
        self.app.push_screen(Viewer("Compare", compare(self.session.board, results, self.palette), plot=plot))

    def action_copy(self) -> None:
        if row := self.session.row:
            command = row.result.details.get("command")
            self.app.copy_to_clipboard(command or json.dumps(row.to_json()))
            self.dashboard.tell(f"Copied the row's {'command' if command else 'JSON'}.")

    def action_rerun(self) -> None:
        if row := self.session.row:
            self._launcher.open_form(row.result, same_method=True)

    def action_promote(self) -> None:
        if row := self.session.row:
            self._launcher.promote(row.benchmark, [self._stored(each) for each in row.folded_ids or [row.result.id]])

    def action_confirm(self) -> None:
        if row := self.session.row:
            self._launcher.confirm(row.benchmark, self._stored(row.result.id))

    def _stored(self, result_id: str) -> Result:
        """The result as it is stored. A row may hold the mean of folded seeds, which has no seed to run again."""
        return self.session.board.result(self.session.board.position(result_id) or 0)
