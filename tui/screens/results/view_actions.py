"""The Results screen's keys that change how the table is filtered, ranked and ordered."""

import asyncio
from typing import Any

from textual.binding import Binding

from store.db.benchmarks import set_direction
from store.errors import StoreError
from store.metrics import Direction, Metric
from store.ranking.board import FIELDS
from store.ranking.filters import quote, value_counts
from tui.dialogs.picker import Checklist, Choice
from tui.dialogs.prompt import Prompt
from tui.screens.page import Page


class ViewActions(Page):
    """The part of the Results screen that picks the metric, direction, filter, order and columns."""

    KEYS = [
        Binding("f", "pick_filter", "Pick filter", show=False, tooltip="Pick a filter from the keys and their values"),
        Binding("m", "pick_metric", "Metric", tooltip="Choose the metric to rank by"),
        Binding("d", "direction", "Direction", show=False, tooltip="Switch between the right and the stated direction"),
        Binding("D", "set_direction", "Set direction", show=False, tooltip="Say which way this metric is better"),
        Binding("s", "pick_sort", "Sort", show=False, tooltip="Sort by any column; again reverses"),
        Binding("C", "pick_columns", "Columns", show=False, tooltip="Show or hide columns"),
        Binding(
            "B", "best_only", "Best", show=False, tooltip="Keep each method's best setting, by its mean over seeds"
        ),
        Binding("z", "fold_seeds", "Fold seeds", show=False, tooltip="Fold seeds into mean ± deviation"),
    ]

    async def _change_view(self, **changes: Any) -> None:
        """A choice can be refused: the filter may grow too long, or the benchmark change behind its list."""
        try:
            await self.dashboard.change_view(**changes)
        except StoreError as problem:
            self.dashboard.tell(str(problem), is_error=True)

    def action_pick_metric(self) -> None:
        current = self.session.ranking.metric.key
        self.pick("Rank by", self.metric_choices(), lambda key: self._change_view(metric=key, sort=None), current)

    async def action_pick_filter(self) -> None:
        board, choices = self.session.board, []
        for key in (*board.config_keys, *FIELDS):
            for value, count in await asyncio.to_thread(value_counts, board, key):
                if value:
                    choices.append(Choice(f"{quote(key)}={quote(value)}", f"{key} = {value}", f"{count:,}"))
        self.pick("Keep the results where", choices, lambda term: self.dashboard.attempt(self._add_term(term)))

    async def _add_term(self, term: str) -> None:
        await self._change_view(filter=f"{self.session.view.filter} {term}".strip())

    def action_pick_sort(self) -> None:
        names = [Choice(key, key) for key in ("method", *self.session.board.config_keys)]
        choices = [Choice("", "rank"), *self.metric_choices(), *names]
        self.pick("Sort by (again reverses)", choices, self.sort_by, self.session.view.sort or "")

    async def sort_by(self, key: str) -> None:
        view = self.session.view
        if key == "config" and key not in self.session.board.config_keys:
            key = self.session.ranking.differing_keys[0]
        await self._change_view(sort=key or None, descending=key == view.sort and not view.descending)

    def action_pick_columns(self) -> None:
        def hide(keys: set[str]) -> None:
            self.session.preferences.hidden[self.session.benchmark.id] = sorted(keys)
            self.dashboard.show()

        self.app.push_screen(Checklist("Columns", self.metric_choices(), self.session.hidden, hide))

    async def action_best_only(self) -> None:
        await self._change_view(best_only=not self.session.view.best_only)

    async def action_fold_seeds(self) -> None:
        await self._change_view(fold_seeds=not self.session.view.fold_seeds)

    async def action_direction(self) -> None:
        metric = self._metric
        if metric.is_disputed:
            await self._change_view(as_stated=not self.session.view.as_stated)
        elif metric.direction is Direction.UNKNOWN:
            self.action_set_direction()
        else:
            self.dashboard.tell(f"No source states another direction for {metric.label}. D sets one.")

    def action_set_direction(self) -> None:
        choices = [
            Choice(Direction.HIGHER, "higher is better"),
            Choice(Direction.LOWER, "lower is better"),
            Choice(Direction.NEAREST, "nearest a value"),
            Choice(Direction.RETRAIN, "nearest the retrain row", "a group without one says what it uses"),
            Choice(Direction.UNKNOWN, "unknown", "leaves it unranked"),
        ]
        self.pick(f"Direction of {self._metric.label}", choices, self._direction_chosen, self._metric.direction)

    @property
    def _metric(self) -> Metric:
        """The ranked metric with its right direction, whichever one the view uses."""
        return self.session.ranking.right_metric

    def _direction_chosen(self, direction: str) -> None:
        def save(target: str | None) -> None:
            if target is not None:
                self.dashboard.attempt(self._save_direction(Direction(direction), target))

        if direction == Direction.NEAREST:
            self.app.push_screen(Prompt("The best value", f"{self._metric.target:g}"), save)
        else:
            save("0")

    async def _save_direction(self, direction: Direction, target: str) -> None:
        try:
            best = float(target)
            int(best)  # Refuses NaN and infinity.
        except (ValueError, OverflowError):
            raise StoreError(f"The best value must be a number, not {target!r}.") from None
        await asyncio.to_thread(
            set_direction, self.session.store, self.session.benchmark.id, self._metric.key, direction, best
        )
        self.dashboard.reload()
