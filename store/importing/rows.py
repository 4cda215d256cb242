"""Turns readings into rows of the results table, a column at a time."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from store.importing.plan import Item, readable
from store.importing.reading import Reading
from store.importing.spellings import ORDER
from store.metrics import Direction, Kind, Metric

_FIELDS = ("group", "method", "role", "flags")
_FEW_ROWS = 2000


def digest_of(item: Item) -> str:
    """Of what was understood, wherever the file lies."""
    digest = hashlib.sha256()
    for reading in item.readings:
        digest.update(repr(([each.metric for each in reading.measures], list(reading.config))).encode())
        columns = [*reading.rows, *reading.config.values(), *(each.values for each in reading.measures)]
        columns += [each.deviations for each in reading.measures if each.deviations is not None]
        digest.update(_frame(columns).hash_rows().to_numpy().tobytes())
    return digest.hexdigest()[:24]


def rows_of(item: Item, import_id: int, taken: Collection[tuple[str, str]]) -> Iterator[pa.Table]:
    """`taken` has each benchmark with the starts of its ids: a bundle may have brought rows from this path."""
    prefix = _short_hash(item.identity)
    while (item.benchmark, prefix) in taken:
        prefix = _short_hash(prefix)
    first = 1
    for reading in item.readings:
        rows = reading.rows.select(
            *_FIELDS,
            id=f"{prefix}-" + pl.int_range(first, first + pl.len()).cast(pl.String),
            benchmark=pl.lit(item.benchmark),
            source=pl.lit("imported"),
            import_id=pl.lit(import_id),
            details=_details(reading, readable(item.path)),
        )
        metrics = {measure.metric.key: measure.values for measure in reading.measures}
        table = rows.to_arrow().append_column("config", _maps(reading.config, len(rows), pa.string()))
        yield table.append_column("metrics", _maps(metrics, len(rows), pa.float64()))
        first += len(rows)


def metrics_of(readings: Sequence[Reading]) -> list[Metric]:
    """The headline first. Where a later table has another unit, that holds for its groups alone."""
    metrics: dict[str, Metric] = {}
    of_groups: dict[tuple[str, str], Metric] = {}
    for reading in readings:
        for metric in (measure.metric for measure in reading.measures):
            first = metrics.setdefault(metric.key, metric)
            if first.direction is Direction.UNKNOWN:
                metrics[metric.key] = replace(metric, unit=first.unit)
            if metric.unit != first.unit:
                groups = filter(None, reading.rows["group"].unique(maintain_order=True))
                of_groups |= {(group, metric.key): replace(metric, only_group=group) for group in groups}
    return [*sorted(metrics.values(), key=_prominence), *of_groups.values()]


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _prominence(metric: Metric) -> tuple[int, int]:
    if metric.key in ORDER and (metric.kind is not Kind.OTHER or metric.key.startswith("klom")):
        return 0, ORDER.index(metric.key)
    is_expense = metric.key.lower() in ("cost", "seconds", "time", "runtime", "rte")
    return 3 if metric.direction is Direction.UNKNOWN else 2 if is_expense else 1, 0


def _frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})


def _maps(columns: Mapping[str, pl.Series], rows: int, kind: pa.DataType) -> pa.Array:
    """For each row, the cells that it has."""
    if rows > _FEW_ROWS and _fit_a_struct(columns):
        # DuckDB checks each map's keys anew, which takes a third of an import. A struct it casts unchecked.
        return pa.StructArray.from_arrays([each.rechunk().to_arrow() for each in columns.values()], list(columns))
    if not columns:
        return pa.MapArray.from_arrays(np.zeros(rows + 1, np.int32), pa.array([], pa.string()), pa.array([], kind))
    present = np.column_stack([cells.is_not_null().to_numpy() for cells in columns.values()])
    row, column = np.nonzero(present)
    offsets = np.concatenate([[0], np.cumsum(present.sum(1))]).astype(np.int32)
    values = pl.concat(list(columns.values()), rechunk=True).gather(column * rows + row).to_arrow().cast(kind)
    return pa.MapArray.from_arrays(offsets, pa.array(list(columns), pa.string()).take(column), values)


def _fit_a_struct(columns: Mapping[str, pl.Series]) -> bool:
    """A struct has every field in every row, and ignores the case of their names."""
    names = {name.lower() for name, cells in columns.items() if name and name.isprintable() and not cells.has_nulls()}
    return len(names) == len(columns) > 0


def _details(reading: Reading, file: str) -> pl.Expr:
    members = [pl.lit(f'"file":{json.dumps(file, ensure_ascii=False)}')]
    for name in reading.rows.drop(_FIELDS).columns:
        encoded = pl.struct(name).struct.json_encode().str.slice(1).str.strip_suffix("}")
        members.append(pl.when(pl.col(name).is_not_null()).then(encoded))
    spreads = [
        pl.lit(f"{json.dumps(each.metric.key)}:" + each.deviations.cast(pl.String))
        for each in reading.measures
        if each.deviations is not None
    ]
    if spreads:
        joined = pl.concat_str(spreads, separator=",", ignore_nulls=True)
        members.append(pl.when(joined != "").then('"deviations":{' + joined + "}"))
    return "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"
