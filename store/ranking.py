"""Filters, folds, ranks and sorts a board. The dashboard and the command line show the same `Ranking`."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import hypot
from statistics import fmean, stdev
from typing import Any

import polars as pl

from store.board import Board
from store.differences import differing_keys
from store.filters import matches
from store.metrics import AVERAGE_SCORE, Direction, Metric
from store.results import UNRANKABLE_FLAGS, Result


@dataclass(frozen=True)
class View:
    metric: str | None = None
    filter: str = ""
    as_stated: bool = False
    """Rank by the direction that the source states, even where that is wrong."""
    best_only: bool = False
    fold_seeds: bool = False
    sort: str | None = None
    """A field, metric or config key to order the rows by. Ranks still follow `metric`."""
    descending: bool = False


@dataclass(frozen=True)
class Row:
    benchmark: str
    rank: int | None
    result: Result
    unranked_because: str | None = None
    folded_ids: tuple[str, ...] = ()
    """Where seeds are folded, all their results. The metrics are then means."""
    deviations: dict[str, float] = field(default_factory=dict)
    """Over the folded seeds, or else as the source gives them."""

    def half_interval(self, key: str) -> float | None:
        """The longer side of a metric's 95% interval."""
        interval, value = self.result.details.get("intervals", {}).get(key), self.result.metrics.get(key)
        return max(value - interval[0], interval[1] - value) if interval and value is not None else None

    def to_json(self) -> dict[str, Any]:
        result = self.result
        row: dict[str, Any] = {"benchmark": self.benchmark, "group": result.group, "rank": self.rank}
        row |= {"method": result.method, "role": result.role, "source": result.source}
        row |= {"config": result.config, "metrics": result.metrics, "id": result.id}
        row |= {"flags": list(result.flags), "unranked_because": self.unranked_because}
        if self.folded_ids:
            row |= {"seeds": len(self.folded_ids), "deviations": self.deviations}
        return row | {key: value for key, value in result.details.items() if key not in row}


class Ranking:
    """`frame` has one line for each row of the table, in order; `row` fills one in on demand."""

    def __init__(self, board: Board, view: View) -> None:
        self.board, self.view = board, view
        self.metric = self.directed(board.metric(view.metric))
        frame = self._folded() if view.fold_seeds else self._unfolded()
        self.frame = self._ranked(frame)
        self._rows: dict[int, Row] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def __iter__(self) -> Iterator[Row]:
        return self.rows_in(range(len(self)))

    def rows_in(self, rows: range) -> Iterator[Row]:
        """Unlike `row`, this keeps none of them."""
        lines = enumerate(self.frame.slice(rows.start, len(rows)).iter_rows(named=True), rows.start)
        return (self._rows.get(index) or self._row(line) for index, line in lines)

    def row(self, index: int) -> Row:
        if index not in self._rows:
            self._rows[index] = self._row(self.frame.row(index, named=True))
        return self._rows[index]

    def rows_of(self, ids: Iterable[str]) -> list[Row]:
        """The rows of these results, in table order."""
        wanted = self.board.frame["id"].is_in(list(ids)).gather(self.frame["position"])
        return [self._row(line) for line in self.frame.filter(wanted).iter_rows(named=True)]

    def index_of(self, result_id: str) -> int | None:
        position = self.board.position(result_id)
        if position is None:
            return None
        if self.view.fold_seeds:
            return self.frame["fold"].index_of(self.board.apart_from_seed[position])
        return self.frame["position"].index_of(position)

    def is_level_with_previous(self, index: int) -> bool:
        """Whether the intervals of a row and of the one ranked above it cannot tell the two apart."""
        if self.view.sort or index == self.group_of(index).start:
            return False
        rows, key = (self.row(index - 1), self.row(index)), self.metric.key
        intervals = [row.result.details.get("intervals", {}).get(key) for row in rows if row.rank]
        if len(intervals) < 2 or not all(intervals):
            return False
        gap = abs(rows[0].result.metrics[key] - rows[1].result.metrics[key])
        return gap <= hypot(*((high - low) / 2 for low, high in intervals))

    def directed(self, metric: Metric) -> Metric:
        return metric.as_stated() if self.view.as_stated else metric

    def scores(self, key: str) -> pl.DataFrame:
        """Any metric for the rows of this table: its `value`, its `badness`, and whether it `is_sound`."""
        return self._scores(self.frame, self.directed(self.board.metrics[key]))

    def best_on(self, key: str) -> set[str]:
        """The ids of the rows that would rank first in their group on this metric."""
        scores = self.scores(key).hstack(self.frame.select("position", "group", "is_method"))
        badness = pl.when("is_method", "is_sound").then("badness")
        best = scores.filter(badness == badness.min().over("group"))
        return set(self.board.frame["id"].gather(best["position"]))

    def wordiest(self, rows: range) -> list[int]:
        """Of these rows, the ones with the longest name and the longest flags."""
        positions = self.frame["position"].slice(rows.start, len(rows))
        return [rows.start + (lengths.gather(positions).arg_max() or 0) for lengths in self.board.word_lengths]

    def group_of(self, index: int) -> range:
        return self.groups[bisect_right(self.groups, index, key=lambda rows: rows.start) - 1]

    @cached_property
    def groups(self) -> list[range]:
        """The rows of each group."""
        ends = self.frame["group"].rle().struct.field("len").cum_sum().to_list()
        return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @cached_property
    def differing_keys(self) -> list[str]:
        """The config keys that tell a group's visible methods apart; first, those that vary within a method."""
        keys = [key for key in self.board.config_keys if not (self.view.fold_seeds and key.lower() == "seed")]
        return differing_keys(self.board, self.frame, keys)

    def _sort_column(self) -> pl.Series | None:
        board, key = self.board, self.view.sort
        if key in board.metrics:
            return board.values(key)
        if key in board.config_keys:
            text = board.settings(key)
            numbers = text.cast(pl.Float64, strict=False)
            return numbers if numbers.null_count() == text.null_count() else text.rank("dense")
        return board.field(key).str.to_lowercase().rank("dense") if key in ("method", "source") else None

    def _scores(self, frame: pl.DataFrame, metric: Metric) -> pl.DataFrame:
        """`badness` is the metric turned so that lower is better; it is null where that is not known."""
        values, positions = self._for_rows(frame, self.board.values(metric.key)), frame["position"]
        return pl.DataFrame(
            {
                "value": values,
                "badness": _distance(values, _target(self.board, metric).gather(positions), metric),
                "is_sound": self.board.rankable(metric).gather(positions),
            }
        )

    def _passes_filter(self) -> pl.Series:
        """Average Score misleads without the original's, so that stays with whatever is left of its group."""
        passes = matches(self.board, self.view.filter)
        if self.metric.key != AVERAGE_SCORE:
            return passes
        stays = pl.col("passes") | (~pl.col("is_method") & pl.col("passes").any().over("group"))
        return self.board.keys.with_columns(passes=passes).select(stays).to_series()

    def _unfolded(self) -> pl.DataFrame:
        """The board is sorted once for each metric, so that a filter only has to pick rows out."""
        frame = self.board.remembered(("ordered", self.metric), lambda: self._ordered(self.board.keys))
        return frame.filter(self._passes_filter().gather(frame["position"])) if self.view.filter.strip() else frame

    def _folded(self) -> pl.DataFrame:
        frame = self.board.keys.with_columns(fold=self.board.apart_from_seed).filter(self._passes_filter())
        return self._ordered(frame.group_by("fold", maintain_order=True).agg(pl.all().first(), seeds="position"))

    def _ordered(self, frame: pl.DataFrame) -> pl.DataFrame:
        """References stand among the ranked rows by their score, and unranked methods below them all."""
        frame = frame.hstack(self._scores(frame, self.metric))
        is_method, score, group = pl.col("is_method"), pl.col("badness"), pl.col("group").cast(pl.Int64)
        is_ranked = is_method & pl.col("is_sound") & score.is_not_null()
        has_metric = frame.filter(pl.col("value").is_not_null())["group"].unique()
        place = group + len(self.board) * ~pl.col("group").is_in(has_metric.implode())
        frame = frame.with_columns(
            is_ranked=is_ranked, place=place, is_collapsed=self.board.collapsed.gather(frame["position"])
        )
        tier = 2 * pl.col("place") + (is_method & ~pl.col("is_ranked") | score.is_null())
        return frame.sort(tier, score, is_method, nulls_last=True, maintain_order=True)

    def _ranked(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.view.best_only:
            frame = frame.filter(~pl.col("is_method") | pl.col("method").is_first_distinct())
        # The rows are in order, so a rank is one more than the ranked rows between the group's start and the tie's.
        before = pl.col("is_ranked").cum_sum() - pl.col("is_ranked")
        new_group = pl.col("group").ne_missing(pl.col("group").shift())
        new_score = new_group | pl.col("badness").ne_missing(pl.col("badness").shift())
        rank = (before * new_score).cum_max() - (before * new_group).cum_max() + 1
        frame = frame.with_columns(rank=pl.when("is_ranked").then(rank))
        if (order := self._sort_column()) is None:
            return frame
        frame = frame.with_columns(order=self._for_rows(frame, order))
        return frame.sort(
            "place", "order", descending=[False, self.view.descending], nulls_last=True, maintain_order=True
        )

    def _for_rows(self, frame: pl.DataFrame, whole: pl.Series) -> pl.Series:
        """A numeric column of the board for these rows; where seeds are folded, its means."""
        if not self.view.fold_seeds:
            return whole.gather(frame["position"])
        seeds = frame.select("seeds").with_row_index().explode("seeds")
        seeds = seeds.with_columns(value=whole.gather(seeds["seeds"]))
        return seeds.group_by("index", maintain_order=True).agg(pl.col("value").mean())["value"].head(len(frame))

    def _row(self, line: dict[str, Any]) -> Row:
        if len(line.get("seeds", ())) > 1:
            seeds = [self.board.result(position) for position in line["seeds"]]
            (result, deviations), folded_ids = _mean_of(seeds), tuple(seed.id for seed in seeds)
        else:
            result = self.board.result(line["position"])
            deviations, folded_ids = result.details.get("deviations", {}), ()
        if line["is_collapsed"]:
            result = replace(result, flags=(*result.flags, "collapsed"))
        if self.metric.key in result.details.get("unreliable_figures", ()) and "unreliable" not in result.flags:
            result = replace(result, flags=(*result.flags, "unreliable"))
        reason = None if line["rank"] else self._why_unranked(result)
        return Row(self.board.benchmark.id, line["rank"], result, reason, folded_ids, deviations)

    def _why_unranked(self, result: Result) -> str:
        if result.role != "method":
            return "reference"
        for flag in UNRANKABLE_FLAGS:
            if flag in result.flags:
                return flag
        if self.metric.key not in result.metrics:
            return "not reported"
        return "direction unknown" if self.metric.direction is Direction.UNKNOWN else "collapsed"


def _target(board: Board, metric: Metric) -> pl.Series:
    """The best value for each result; null where the best is an extreme."""
    if metric.direction is Direction.RETRAIN:
        frame = board.keys.with_columns(value=board.values(metric.key))
        return frame.select(pl.col("value").filter("is_retrain").mean().over("group")).to_series()
    target = metric.target if metric.direction is Direction.NEAREST else None
    return pl.repeat(target, len(board), dtype=pl.Float64, eager=True)


def _distance(values: pl.Series, target: pl.Series, metric: Metric) -> pl.Series:
    if metric.direction is Direction.UNKNOWN:
        return values.clear(len(values))
    if metric.direction is Direction.HIGHER:
        return -values
    if metric.direction is Direction.LOWER:
        return values
    # Rounded, so that values equally far on either side of the target tie.
    return (values - target).abs().round_sig_figs(10).fill_null(values)


def _mean_of(seeds: list[Result]) -> tuple[Result, dict[str, float]]:
    values: dict[str, list[float]] = {}
    for seed in seeds:
        for key, value in seed.metrics.items():
            values.setdefault(key, []).append(value)
    mean = replace(
        seeds[0],
        config={key: value for key, value in seeds[0].config.items() if key.lower() != "seed"},
        metrics={key: fmean(each) for key, each in values.items()},
        details={
            key: value for key, value in seeds[0].details.items() if key not in ("intervals", "at_floor", "deviations")
        },
    )
    return mean, {key: stdev(each) for key, each in values.items() if len(each) > 1}
