"""The Results screen's keys that delete results and restore them."""

import asyncio

from textual.binding import Binding

from store.db import trash
from store.db.results import BenchmarkInfo
from tui.dialogs.confirm import Confirm
from tui.dialogs.picker import Choice
from tui.formatting.text import counted
from tui.formatting.trash import methods_text, restored_text
from tui.screens.page import Page


class TrashActions(Page):
    """The part of the Results screen that moves results to the trash and back."""

    KEYS = [
        Binding("x", "delete", "Delete", show=False, tooltip="Delete the marked rows, or this one"),
        Binding("X", "delete_benchmark", "Delete benchmark", show=False, tooltip="Delete the whole benchmark"),
        Binding("u", "undo", "Undo", show=False, tooltip="Undo the last deletion"),
        Binding("U", "pick_deletion", "Trash", show=False, tooltip="Restore any deletion from the trash"),
    ]

    def action_delete(self) -> None:
        session = self.session
        if session.row or session.marks:
            chosen = session.marks or [session.ranking.row(session.cursor).result.id]
            folded = [each for row in session.ranking.rows_of(chosen) for each in row.folded_ids]
            self.dashboard.attempt(self._delete(session.benchmark, [*chosen, *folded]), holds_keys=True)

    def action_delete_benchmark(self) -> None:
        benchmark, count = self.session.benchmark, int((self.session.board.frame["source"] != "reported").sum())
        if not count:
            self.dashboard.tell(trash.PUBLISHED_STAY, is_error=True)
            return

        def answered(is_agreed: bool | None) -> None:
            if is_agreed:
                self.dashboard.attempt(self._delete(benchmark, None), holds_keys=True)

        results = counted(count, "result")
        what = f"your {results} in {benchmark.title}"
        if count == len(self.session.board):
            what = f"{benchmark.title}, with its {results}"
        question = f"Delete {what}? You can restore from the trash with U, also after quitting."
        self.app.push_screen(Confirm("Delete benchmark", question), answered)

    def action_undo(self) -> None:
        self.dashboard.attempt(self._undo(), holds_keys=True)

    def action_pick_deletion(self) -> None:
        self.dashboard.attempt(self._pick_deletion(), holds_keys=True)

    async def _delete(self, benchmark: BenchmarkInfo, ids: list[str] | None) -> None:
        _, count = await asyncio.to_thread(trash.delete, self.session.store, benchmark.id, ids)
        self.dashboard.tell(f"Deleted {counted(count, 'result')} from {benchmark.title}. Press u to undo.")
        await self.dashboard.reloaded()

    async def _undo(self) -> None:
        if deletions := await asyncio.to_thread(trash.list_trash, self.session.store):
            await self._restore(next((each for each in deletions if each.restorable), deletions[0]))
        else:
            self.dashboard.tell("There is nothing to undo.")

    async def _pick_deletion(self) -> None:
        deletions = await asyncio.to_thread(trash.list_trash, self.session.store)
        if not deletions:
            self.dashboard.tell("The trash is empty.")
            return

        def restore(chosen: str) -> None:
            self.dashboard.attempt(self._restore(trash.find_deletion(deletions, chosen)), holds_keys=True)

        choices = [
            Choice(each.id, each.title, f"{each.when} · {counted(each.results, 'result')} · {methods_text(each)}")
            for each in deletions
        ]
        self.pick("Restore from the trash", choices, restore)

    async def _restore(self, deleted: trash.Deletion) -> None:
        count = await asyncio.to_thread(trash.undo, self.session.store, deleted.deleted)
        self.dashboard.tell(restored_text(deleted, count), is_error=count < deleted.results)
        self.dashboard.open_benchmark(deleted.benchmark)
        await self.dashboard.reloaded()
