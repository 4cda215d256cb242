"""The figure of one metric against another."""

from dataclasses import replace
from functools import cached_property

import polars as pl

from store.metrics import Metric
from store.ranking.pareto import trade_off
from store.ranking.table import Ranking
from store.ranking.wording import config_text
from tui.plots.figure import Figure, Series, Tone

_MOST_LABELS = 8
_MOST_NAMED_IN_FULL = 200


def default_axes(ranking: Ranking, metrics: list[Metric]) -> tuple[Metric, Metric]:
    """Up, the ranked metric. Across, cost; or else utility; or else whatever the group has."""
    up = next((metric for metric in metrics if metric.key == ranking.metric.key), metrics[0])
    others = [metric for metric in metrics if metric is not up]
    preferred = ["cost", *(metric.key for metric in ranking.board.utilities)]
    return next((metric for key in preferred for metric in others if metric.key == key), others[0]), up


def name_of(ranking: Ranking, index: int) -> str:
    result = ranking.row(index).result
    return f"{result.method} {config_text(result.config, ranking.differing_keys)}".strip()


class Scatter:
    """One group's results on two metrics. A log scale leaves out those at or under 0."""

    def __init__(self, ranking: Ranking, rows: range, axes: tuple[Metric, Metric], logs: tuple[bool, bool]) -> None:
        self._ranking, self._axes, self._logs = ranking, axes, logs
        both = trade_off(ranking, rows, axes[0].key, axes[1].key)
        points = both.filter(True, *(pl.col(axis) > 0 for axis, is_log in zip("xy", logs, strict=True) if is_log))
        positions = ranking.frame["position"].gather(points["index"])
        self.points = points.with_columns(ranking.board.frame[name].gather(positions) for name in ("role", "method"))
        self.left_out = len(both) - len(points)
        self.front = self.points.filter("on_front").sort("x", "index")
        self._orders: dict[str, pl.Series] = {}

    def along(self, axis: str) -> pl.Series:
        """The points' rows, in the order of `x` or `y`."""
        if axis not in self._orders:
            self._orders[axis] = self.points.select(pl.col("index").sort_by(axis, "index")).to_series()
        return self._orders[axis]

    def figure(self, selected: int) -> Figure:
        across, up = self._axes
        cursor = replace(self._series("", pl.col("index") == selected, 1, "◆", show_labels=True), is_cursor=True)
        title = f"{up.label} against {across.label}"
        return Figure(title, across.heading, up.heading, [*self._all_series, cursor], *self._logs)

    @cached_property
    def _all_series(self) -> list[Series]:
        front, series = self.front, self._series
        return [
            Series("", "line", front["x"].to_numpy(), front["y"].to_numpy(), "good"),
            series("beaten" if len(front) else "results", pl.col("is_ranked") & ~pl.col("on_front"), 0, "○"),
            series("unranked", pl.col("is_method") & ~pl.col("is_ranked"), "bad", "×"),
            series("Pareto front", pl.col("on_front"), "good", "●", show_labels=True),
            series("retrain", pl.col("role") == "retrain", 2, "R"),
            series("original", pl.col("role") == "original", 2, "O"),
        ]

    def _series(self, name: str, chosen: pl.Expr, tone: Tone, glyph: str, show_labels: bool = False) -> Series:
        some = self.points.filter(chosen)
        is_few = len(some) <= _MOST_NAMED_IN_FULL
        labels = [name_of(self._ranking, index) for index in some["index"]] if is_few else some["method"].to_list()
        x, y = some["x"].to_numpy(), some["y"].to_numpy()
        return Series(name, "points", x, y, tone, glyph, labels, show_labels and len(some) <= _MOST_LABELS)
