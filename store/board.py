"""One benchmark's results in memory, with the columns that filters and rankings need, each made once."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from store.database import Connection, Store
from store.errors import not_found
from store.metrics import Kind, Metric
from store.results import (
    RESULT_COLUMNS,
    UNRANKABLE_FLAGS,
    Benchmark,
    Result,
    find_benchmark,
    read_benchmarks,
    read_metrics,
)

Made = TypeVar("Made")

FIELDS = ("method", "role", "source", "group", "flag", "paper", "fidelity")
"""Text columns that every result has, besides its config."""


class Board:
    def __init__(self, benchmark: Benchmark, metrics: Sequence[Metric], frame: pl.DataFrame) -> None:
        self.benchmark = benchmark
        self.frame = frame
        self.metrics = {metric.key: metric for metric in metrics if metric.only_group is None}
        self.group_metrics = {(metric.only_group, metric.key): metric for metric in metrics if metric.only_group}
        self._remembered: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def metric(self, name: str | None = None) -> Metric:
        """By key or label; without a name, the benchmark's headline metric."""
        if name in self.metrics:
            return self.metrics[name]
        for metric in self.metrics.values():
            if name is None or name.lower() in (metric.key.lower(), metric.label.lower()):
                return metric
        raise not_found("metric", str(name), self.metrics)

    def metric_in(self, group: str, key: str) -> Metric:
        return self.group_metrics.get((group, key), self.metrics[key])

    def remembered(self, name: Hashable, make: Callable[[], Made]) -> Made:
        if name not in self._remembered:
            self._remembered[name] = make()
        return self._remembered[name]

    def metrics_of_group(self, group: int) -> list[Metric]:
        """The metrics that any of a group's results has. `group` is its number in `keys`."""

        def find() -> list[Metric]:
            present: Collection[str] = self.frame["metrics"][group].keys()
            if len(present) < len(self.metrics):
                present = set(self.frame["metrics"].filter(self.keys["group"] == group).map.keys().explode().unique())
            name = self.frame["group"][group]
            return [self.metric_in(name, key) for key in self.metrics if key in present]

        return self.remembered(("metrics of", group), find)

    def result(self, position: int) -> Result:
        return Result.from_row(self.frame.row(position))

    def all_results(self) -> list[Result]:
        return list(map(Result.from_row, self.frame.iter_rows()))

    def position(self, result_id: str) -> int | None:
        return self.frame["id"].index_of(result_id)

    def values(self, key: str) -> pl.Series:
        """A metric for every result; null where it is missing."""
        return self.remembered(("values", key), lambda: self.frame["metrics"].map.get(key))

    def settings(self, key: str) -> pl.Series:
        """A config key's text for every result; null where it is missing."""
        return self.remembered(("settings", key), lambda: self.frame["config"].map.get(key))

    def is_constant(self, key: str) -> bool:
        """Whether every result has one and the same value for a config key."""
        settings = self.settings(key)
        return self.remembered(("constant", key), lambda: not settings.ne_missing(settings[0]).any())

    def field(self, name: str) -> pl.Series:
        if name == "flag":
            return self.frame["flags"] + self.collapsed.replace_strict({True: " collapsed", False: ""})
        if name in self.frame.columns:
            return self.frame[name]
        return self.remembered(("details", name), lambda: self.frame["details"].str.json_path_match(f"$.{name}"))

    @cached_property
    def config_keys(self) -> list[str]:
        return self.frame["config"].map.keys().explode().drop_nulls().unique(maintain_order=True).to_list()

    @cached_property
    def keys(self) -> pl.DataFrame:
        """For every result: its position and role, and numbers for its group and method."""
        frame = self.frame.select("group", "source", "method", "role").with_row_index("position")
        return frame.select(
            "position",
            group=pl.col("position").first().over("group", "source"),
            method=pl.col("position").first().over("group", "source", "method"),
            is_method=pl.col("role") == "method",
            is_retrain=pl.col("role") == "retrain",
        )

    @cached_property
    def text(self) -> pl.Series:
        """What a plain word in a filter is looked for in."""
        settings = pl.col("config").map.values().list.join("\n")
        return self.frame.select(
            pl.concat_str("method", "group", settings, separator="\n").str.to_lowercase()
        ).to_series()

    @cached_property
    def word_lengths(self) -> tuple[pl.Series, pl.Series]:
        """Of each result's name, and of its flags."""
        return self.frame["method"].str.len_bytes(), self.frame["flags"].str.len_bytes() + self.collapsed

    @cached_property
    def apart_from_seed(self) -> pl.Series:
        """A number shared by results that differ in nothing but their seed."""
        settings = [
            self.settings(key) for key in self.config_keys if key.lower() != "seed" and not self.is_constant(key)
        ]
        alike = [
            self.keys["method"],
            self.frame["role"],
            self.field("flag"),
            self.field("version"),
            *settings,
        ]
        frame = pl.DataFrame({str(number): column for number, column in enumerate(alike)})
        return frame.with_row_index().select(pl.col("index").first().over(frame.columns)).to_series()

    def rankable(self, metric: Metric) -> pl.Series:
        """False for diverged and unreliable results or figures, and for collapsed ones on a forgetting metric."""
        barred = self._is_flagged | self.collapsed if metric.kind is Kind.FORGETTING else self._is_flagged
        if metric.key.startswith("klom_"):
            named = rf'"unreliable_figures": ?\[[^\]]*"{pl.escape_regex(metric.key)}"'
            barred |= self.frame["details"].str.contains(named)
        return ~barred

    @cached_property
    def _is_flagged(self) -> pl.Series:
        return self.frame["flags"].str.contains_any(list(UNRANKABLE_FLAGS))

    @cached_property
    def has_margins(self) -> bool:
        return self.frame["details"].str.contains('"margins"', literal=True).any()

    def reference(self, group: str, role: str) -> Result | None:
        position = ((self.frame["role"] == role) & (self.frame["group"] == group)).index_of(True)
        return None if position is None else self.result(position)

    @property
    def utilities(self) -> list[Metric]:
        return [metric for metric in self.metrics.values() if metric.kind is Kind.UTILITY]

    @cached_property
    def collapsed(self) -> pl.Series:
        """Whether a method's utility is under half the mean of its group's references."""
        verdict = pl.repeat(None, len(self), dtype=pl.Boolean, eager=True)
        is_method, value = pl.col("is_method"), pl.col("value")
        under_half = is_method & (value < value.filter(~is_method).mean().over("group") / 2)
        for utility in self.utilities if not self.keys["is_method"].all() else ():
            frame = self.keys.with_columns(value=self.values(utility.key))
            verdict = verdict.fill_null(frame.select(under_half).to_series())
        return verdict.fill_null(False)


def load_board(store: Store, name: str) -> Board:
    with store.read() as connection:
        return read_board(connection, find_benchmark(read_benchmarks(connection), name))


def read_board(connection: Connection, benchmark: Benchmark) -> Board:
    query = f"SELECT {RESULT_COLUMNS} FROM results WHERE benchmark = ? AND deleted IS NULL"
    frame = pl.DataFrame(connection.sql(query, params=[benchmark.id]))
    return Board(benchmark, read_metrics(connection, benchmark.id), frame)
