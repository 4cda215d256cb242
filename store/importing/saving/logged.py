"""Puts a logged result into the store, in one transaction."""

import dataclasses

from store.db.database import Connection, Store
from store.db.results import BenchmarkInfo, read_metrics, read_result, replace_metrics, save_benchmark, save_results
from store.db.trash import move_to_trash
from store.errors import StoreError
from store.importing.deciding.headings import prominence
from store.importing.logged import LoggedResult, checked_name
from store.metrics import Direction, Metric

_ABOUT = "Logged from Python"


def save_logged(store: Store, name: str, logged: LoggedResult, replace: bool) -> None:
    """With `replace`, the other rows that were logged for its setting go to the trash."""
    name, result = checked_name("benchmark", name), logged.result
    with store.write("results") as connection:
        query = """
            SELECT id, about FROM benchmarks WHERE lower($1) IN (lower(id), lower(title))
            ORDER BY id != $1, lower(id) != lower($1), rowid
        """
        benchmark, about = connection.execute(query, [name]).fetchone() or (None, _ABOUT)
        if benchmark is None:
            benchmark = save_benchmark(connection, BenchmarkInfo(name, name, "imported", _ABOUT), [])
        _describe_metrics(connection, benchmark, logged.metrics, is_logged=about == _ABOUT)
        if replace:
            query = "SELECT id FROM results WHERE benchmark = ? AND starts_with(id, ?) AND id != ?"
            others = connection.execute(query, [benchmark, result.id.partition("-")[0], result.id]).fetchall()
            if others:
                move_to_trash(connection, benchmark, [other for (other,) in others])
        if read_result(connection, benchmark, result.id) is None:
            save_results(connection, benchmark, [result])


def _describe_metrics(connection: Connection, benchmark: str, given: list[Metric], is_logged: bool) -> None:
    """A benchmark from elsewhere keeps its order, and so its headline."""
    before = read_metrics(connection, benchmark)
    metrics = {(metric.key, metric.only_group): metric for metric in before}
    for new in given:
        old = metrics.setdefault((new.key, None), new)
        if old.unit and new.unit and old.unit != new.unit and is_logged:
            raise StoreError(f"{benchmark} has {new.key} in {old.unit}, and this is in {new.unit}. Convert it.")
        if new.is_chosen or (not old.is_chosen and (old.direction is Direction.UNKNOWN or (new.stated and is_logged))):
            way = {name: getattr(new, name) for name in ("direction", "target", "stated", "is_chosen", "kind")}
            metrics[new.key, None] = dataclasses.replace(old, **way)
    after = sorted(metrics.values(), key=prominence) if is_logged else list(metrics.values())
    if after != before:
        replace_metrics(connection, benchmark, after)
