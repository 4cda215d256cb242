"""Turns result tables into rows of the results table, a column at a time."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl
import pyarrow as pa

from store.importing.deciding.headings import prominence
from store.importing.deciding.results import ResultTable
from store.importing.plan import Item, readable
from store.importing.saving.maps import map_column
from store.metrics import Direction, Metric

_FIELDS = ("group", "method", "role", "flags")


def digest_of(item: Item) -> str:
    """Of what was understood, wherever the file lies."""
    digest = hashlib.sha256()
    for table in item.tables:
        digest.update(repr(([each.metric for each in table.metrics], list(table.config))).encode())
        columns = [*table.rows, *table.config.values(), *(each.values for each in table.metrics)]
        columns += [each.numbers.deviations for each in table.metrics if each.numbers.deviations is not None]
        columns += [bound for each in table.metrics for bound in each.numbers.intervals or ()]
        digest.update(_frame(columns).hash_rows().to_numpy().tobytes())
    return digest.hexdigest()[:24]


def rows_of(item: Item, import_id: int, taken: Collection[tuple[str, str]]) -> Iterator[tuple[pa.Table, str]]:
    """Each table's rows, with the SQL that selects them as results.

    `taken` has each benchmark with the starts of its ids: a bundle may have brought rows from this path.
    """
    prefix = _short_hash(item.identity)
    while (item.benchmark, prefix) in taken:
        prefix = _short_hash(prefix)
    first = 1
    for table in item.tables:
        rows = table.rows.select(
            *_FIELDS,
            id=f"{prefix}-" + pl.int_range(first, first + pl.len()).cast(pl.String),
            benchmark=pl.lit(item.benchmark),
            source=pl.lit("imported"),
            import_id=pl.lit(import_id),
            details=_details(table, readable(item.path)),
        )
        config = map_column("config", table.config, len(rows), pa.string())
        values = {each.metric.key: each.values for each in table.metrics}
        metrics = map_column("metrics", values, len(rows), pa.float64())
        stored = rows.to_arrow().append_column("config", config.array).append_column("metrics", metrics.array)
        yield stored, f"* REPLACE ({config.sql} AS config, {metrics.sql} AS metrics)"
        first += len(rows)


def metrics_of(tables: Sequence[ResultTable]) -> list[Metric]:
    """The headline first. Where a later table has another unit, that holds for its groups alone."""
    metrics: dict[str, Metric] = {}
    of_groups: dict[tuple[str, str], Metric] = {}
    for table in tables:
        for metric in (each.metric for each in table.metrics):
            first = metrics.setdefault(metric.key, metric)
            if first.direction is Direction.UNKNOWN or (metric.stated and not first.stated):
                metrics[metric.key] = replace(metric, unit=first.unit)
            if metric.unit != first.unit:
                groups = filter(None, table.rows["group"].unique(maintain_order=True))
                of_groups |= {(group, metric.key): replace(metric, only_group=group) for group in groups}
    return [*sorted(metrics.values(), key=prominence), *of_groups.values()]


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})


def _details(table: ResultTable, file: str) -> pl.Expr:
    members = [pl.lit(f'"file":{json.dumps(file, ensure_ascii=False)}')]
    for name in table.rows.drop(_FIELDS).columns:
        encoded = pl.struct(name).struct.json_encode().str.slice(1).str.strip_suffix("}")
        members.append(pl.when(pl.col(name).is_not_null()).then(encoded))
    deviations, intervals = {}, {}
    for each in table.metrics:
        if each.numbers.deviations is not None:
            deviations[each.metric.key] = each.numbers.deviations.cast(pl.String)
        if each.numbers.intervals is not None:
            low, high = (bound.cast(pl.String) for bound in each.numbers.intervals)
            intervals[each.metric.key] = "[" + low + "," + high + "]"
    for name, by_key in (("deviations", deviations), ("intervals", intervals)):
        if by_key:
            pairs = [pl.lit(f"{json.dumps(key)}:" + texts) for key, texts in by_key.items()]
            joined = pl.concat_str(pairs, separator=",", ignore_nulls=True)
            members.append(pl.when(joined != "").then(f'"{name}":{{' + joined + "}"))
    return "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"
