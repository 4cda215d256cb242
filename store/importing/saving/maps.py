"""Hands columns to DuckDB as one MAP for each row, which has only the cells that the row has.

DuckDB checks the keys of every map anew, which takes a third of a large import. A struct it casts unchecked. So a large
table goes as a struct, and each pattern of gaps gets a cast of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

_FEW_ROWS = 2000
_MOST_CASTS = 16


@dataclass(frozen=True)
class MapColumn:
    """An Arrow array, and the SQL that makes maps of it."""

    array: pa.Array
    sql: str


def map_column(name: str, columns: Mapping[str, pl.Series], rows: int, kind: pa.DataType) -> MapColumn:
    """The SQL expects the array as the column `name`."""
    # A struct ignores the case of its fields' names.
    fit_a_struct = len({key.lower() for key in columns if key and key.isprintable()}) == len(columns) > 0
    if rows > _FEW_ROWS and fit_a_struct and len(patterns := _gap_patterns(columns)) <= _MOST_CASTS:
        struct = pa.StructArray.from_arrays([each.rechunk().to_arrow() for each in columns.values()], list(columns))
        return MapColumn(struct, _casts(name, list(columns), patterns, "DOUBLE" if kind == pa.float64() else "VARCHAR"))
    return MapColumn(_maps(columns, rows, kind), name)


def _gap_patterns(columns: Mapping[str, pl.Series]) -> list[dict[str, bool]]:
    """For each kind of row, whether it lacks each of the columns that have gaps."""
    gaps = {key: cells.is_null() for key, cells in columns.items() if cells.has_nulls()}
    patterns = pl.DataFrame({str(at): each for at, each in enumerate(gaps.values())}).unique().head(_MOST_CASTS + 1)
    return [dict(zip(gaps, pattern, strict=True)) for pattern in patterns.rows()] if gaps else []


def _casts(name: str, keys: list[str], patterns: list[dict[str, bool]], value_type: str) -> str:
    if not patterns:
        return name
    quoted = {key: '"' + key.replace('"', '""') + '"' for key in keys}
    cases = []
    for lacks in patterns:
        tests = [f"({name}.{quoted[key]} IS NULL) = {is_gap}" for key, is_gap in lacks.items()]
        fields = [f"{quoted[key]} := {name}.{quoted[key]}" for key in keys if not lacks.get(key)]
        value = f"struct_pack({', '.join(fields)})" if fields else "MAP {}"
        cases.append(f"WHEN {' AND '.join(tests)} THEN {value}::MAP(VARCHAR, {value_type})")
    return f"CASE {' '.join(cases)} END"


def _maps(columns: Mapping[str, pl.Series], rows: int, kind: pa.DataType) -> pa.Array:
    if not columns:
        return pa.MapArray.from_arrays(np.zeros(rows + 1, np.int32), pa.array([], pa.string()), pa.array([], kind))
    present = np.column_stack([cells.is_not_null().to_numpy() for cells in columns.values()])
    row, column = np.nonzero(present)
    offsets = np.concatenate([[0], np.cumsum(present.sum(1))]).astype(np.int32)
    values = pl.concat(list(columns.values()), rechunk=True).gather(column * rows + row).to_arrow().cast(kind)
    return pa.MapArray.from_arrays(offsets, pa.array(list(columns), pa.string()).take(column), values)
