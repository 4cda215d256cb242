"""The records of benchmarks, metrics and results, and reading and writing them on an open connection."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any

from store.db.connection import Connection, records
from store.errors import not_found
from store.metrics import Direction, Kind, Metric

Setting = bool | int | float | str

SOURCES = ("measured", "imported", "reported")
ROLES = ("method", "original", "retrain")
UNRANKABLE_FLAGS = ("diverged", "unreliable")
FLAGS = (*UNRANKABLE_FLAGS, "collapsed", "estimate")
"""What can be wrong with a result, the gravest first."""
_ROWS_IN_A_STATEMENT = 2000
_CHOSEN = " (direction set by the user)"
"""A stored metric's `about` ends with this where `Metric.is_chosen` is true."""
_METRIC_COLUMNS = [column.name for column in fields(Metric) if column.name not in ("is_chosen", "caveat")]


@dataclass(frozen=True)
class BenchmarkInfo:
    """What results are compared on: a published leaderboard, an imported table, or a task with a forget set."""

    id: str
    title: str
    source: str
    about: str = ""
    fingerprint: str | None = None
    """For a measured benchmark, a hash of the task and the forget indices."""
    results: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Result:
    """One method with one config, its metric values, and where they came from."""

    id: str
    """Saving another result with this id to the same benchmark replaces this one."""
    group: str
    method: str
    role: str
    """method, or a reference: original or retrain."""
    source: str
    """reported, imported or measured."""
    config: Mapping[str, Setting]
    metrics: Mapping[str, float]
    flags: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """Provenance, intervals and the like; docs/store.md lists the keys."""

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Result":
        """Builds a result from a database row that was selected with RESULT_COLUMNS."""
        result_id, group, method, role, source, settings, metrics, flags, details = row
        config = {key: setting_value(text) for key, text in settings.items()}
        return cls(result_id, group, method, role, source, config, metrics, tuple(flags.split()), json.loads(details))


RESULT_COLUMNS = ", ".join(f'"{column.name}"' for column in fields(Result))


def setting_text(value: Setting) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@lru_cache(maxsize=4096)
def setting_value(text: str) -> Setting:
    """The inverse of `setting_text`. Text such as 007 or 1e5, which no number is written as, stays text."""
    if re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?(e[-+][0-9]+)?", text):
        value = json.loads(text)
        if setting_text(value) == text:
            return value
    return text


def read_benchmarks(connection: Connection) -> list[BenchmarkInfo]:
    """Those that have results, with the user's own first."""
    query = f"""
        SELECT benchmarks.*, results FROM benchmarks
        JOIN (SELECT benchmark AS id, count(*) AS results FROM results WHERE deleted IS NULL GROUP BY ALL)
        USING (id)
        ORDER BY list_position({list(SOURCES)}, source), benchmarks.rowid
    """
    return [BenchmarkInfo(**record) for record in records(connection, query)]


def find_benchmark(benchmarks: Sequence[BenchmarkInfo], name: str) -> BenchmarkInfo:
    exact = [benchmark for benchmark in benchmarks if benchmark.id == name]
    for benchmark in exact or benchmarks:
        if benchmark.id.lower() == name.strip().lower():
            return benchmark
    titled = [benchmark for benchmark in benchmarks if benchmark.title.lower() == name.strip().lower()]
    if len(titled) == 1:
        return titled[0]
    raise not_found("benchmark", name, (benchmark.id for benchmark in benchmarks))


def read_metrics(connection: Connection, benchmark: str) -> list[Metric]:
    query = "SELECT * EXCLUDE (benchmark, position) FROM metrics WHERE benchmark = ? ORDER BY position"
    return [_metric(**record) for record in records(connection, query, [benchmark])]


def _metric(direction: str, kind: str, about: str, stated: str | None, **others: Any) -> Metric:
    return Metric(
        direction=Direction(direction),
        kind=Kind(kind),
        about=about.removesuffix(_CHOSEN),
        stated=Direction(stated) if stated else None,
        is_chosen=about.endswith(_CHOSEN),
        **others,
    )


def read_result(connection: Connection, benchmark: str, result_id: str) -> Result | None:
    query = f"SELECT {RESULT_COLUMNS} FROM results WHERE benchmark = ? AND id = ? AND deleted IS NULL"
    rows = connection.execute(query, [benchmark, result_id]).fetchall()
    return Result.from_row(rows[0]) if rows else None


def benchmark_id(connection: Connection, benchmark: BenchmarkInfo) -> str:
    """The id to save a benchmark under. A known fingerprint keeps its id; a new one under a taken id gets a suffix."""
    query = "SELECT id, fingerprint FROM benchmarks WHERE id = ? OR fingerprint = ?"
    taken = connection.execute(query, [benchmark.id, benchmark.fingerprint]).fetchall()
    for known_id, fingerprint in taken:
        if benchmark.fingerprint in (None, fingerprint):
            return known_id
    return f"{benchmark.id}~{str(benchmark.fingerprint)[:6]}" if taken else benchmark.id


def save_benchmark(connection: Connection, benchmark: BenchmarkInfo, metrics: Sequence[Metric]) -> str:
    """Adds the benchmark and those of its metrics that are new, and returns its id."""
    saved_id = benchmark_id(connection, benchmark)
    title = benchmark.title + saved_id.removeprefix(benchmark.id)
    connection.execute(
        "INSERT INTO benchmarks SELECT $1, $2, $3, $4, $5 WHERE $1 NOT IN (SELECT id FROM benchmarks)",
        [saved_id, title, benchmark.source, benchmark.about, benchmark.fingerprint],
    )
    known = {(metric.key, metric.only_group) for metric in read_metrics(connection, saved_id)}
    new = [metric for metric in metrics if (metric.key, metric.only_group) not in known]
    _add_metrics(connection, saved_id, new, len(known))
    return saved_id


def replace_metrics(connection: Connection, benchmark: str, metrics: Sequence[Metric]) -> None:
    connection.execute("DELETE FROM metrics WHERE benchmark = ?", [benchmark])
    _add_metrics(connection, benchmark, metrics, 0)


def _add_metrics(connection: Connection, benchmark: str, metrics: Sequence[Metric], first_position: int) -> None:
    rows = [
        {name: getattr(metric, name) for name in _METRIC_COLUMNS}
        | {"position": position, "about": metric.about + _CHOSEN if metric.is_chosen else metric.about}
        for position, metric in enumerate(metrics, first_position)
    ]
    _insert(connection, "metrics", benchmark, ["position", *_METRIC_COLUMNS], rows)


def save_results(
    connection: Connection, benchmark: str, results: Sequence[Result], import_id: int | None = None
) -> None:
    connection.execute(
        "DELETE FROM results WHERE benchmark = ? AND deleted IS NULL AND id IN (SELECT unnest(?::JSON::VARCHAR[]))",
        # DuckDB is slow to bind a long Python list.
        [benchmark, json.dumps([result.id for result in results])],
    )
    rows = [
        vars(result)
        | {
            "config": {key: setting_text(value) for key, value in result.config.items()},
            "flags": " ".join(result.flags),
            "details": json.dumps(result.details, allow_nan=False),
            "import_id": import_id,
        }
        for result in results
    ]
    _insert(connection, "results", benchmark, [*(column.name for column in fields(Result)), "import_id"], rows)


def _insert(connection: Connection, table: str, benchmark: str, columns: list[str], rows: list[dict[str, Any]]) -> None:
    """The rows travel as JSON, which DuckDB takes far sooner than Python's dictionaries."""
    if not rows:
        return
    types = {name: kind for name, kind, *_ in connection.execute(f"DESCRIBE {table}").fetchall()}
    shape = json.dumps([{column: types[column] for column in columns}])
    for start in range(0, len(rows), _ROWS_IN_A_STATEMENT):
        connection.execute(
            f"INSERT INTO {table} BY NAME SELECT ? AS benchmark, unnest(row) "
            f"FROM (SELECT unnest(from_json_strict(?, '{shape}')) AS row)",
            [benchmark, json.dumps(rows[start : start + _ROWS_IN_A_STATEMENT], allow_nan=False)],
        )
