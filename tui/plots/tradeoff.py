"""The figure of one metric against another."""

from dataclasses import replace

import polars as pl

from store.metrics import Kind, Metric
from store.ranking import Ranking
from store.wording import config_text
from tui.plots.figure import Figure, Series, Tone

_MOST_LABELS = 8


def default_axes(ranking: Ranking, metrics: list[Metric]) -> tuple[Metric, Metric]:
    """Up, the ranked metric. Across, cost; or else utility; or else whatever the group has."""
    up = next((metric for metric in metrics if metric.key == ranking.metric.key), metrics[0])
    others = [metric for metric in metrics if metric is not up]
    return min(others, key=lambda metric: (metric.key != "cost", metric.kind is not Kind.UTILITY)), up


def name_of(ranking: Ranking, index: int) -> str:
    result = ranking.row(index).result
    return f"{result.method} {config_text(result.config, ranking.differing_keys)}".strip()


def trade_off_figure(
    ranking: Ranking, points: pl.DataFrame, axes: tuple[Metric, Metric], logs: tuple[bool, bool], selected: int | None
) -> Figure:
    points = points.with_columns(
        role=ranking.board.frame["role"].gather(ranking.frame["position"].gather(points["index"])),
        method=ranking.board.frame["method"].gather(ranking.frame["position"].gather(points["index"])),
    )

    def series(name: str, chosen: pl.Expr, tone: Tone, glyph: str, show_labels: bool = False) -> Series:
        some = points.filter(chosen)
        few = len(some) <= 200
        labels = [name_of(ranking, index) for index in some["index"]] if few else some["method"].to_list()
        x, y = some["x"].to_numpy(), some["y"].to_numpy()
        return Series(name, "points", x, y, tone, glyph, labels, show_labels and len(some) <= _MOST_LABELS)

    front = points.filter("on_front").sort("x")
    across, up = axes
    return Figure(
        f"{up.label} against {across.label}",
        across.heading,
        up.heading,
        [
            Series("", "line", front["x"].to_numpy(), front["y"].to_numpy(), "good"),
            series("beaten" if len(front) else "results", pl.col("is_ranked") & ~pl.col("on_front"), 0, "○"),
            series("unranked", pl.col("is_method") & ~pl.col("is_ranked"), "bad", "×"),
            series("Pareto front", pl.col("on_front"), "good", "●", show_labels=True),
            series("retrain", pl.col("role") == "retrain", 2, "R"),
            series("original", pl.col("role") == "original", 2, "O"),
            replace(series("", pl.col("index").eq_missing(selected), 1, "◆", show_labels=True), is_cursor=True),
        ],
        *logs,
    )
