"""Parquet, whose nested columns are read as records."""

from pathlib import Path

import polars as pl

from store.errors import StoreError
from store.importing.readers.records import table_of_records
from store.importing.readers.table import Reader, Table, check_bytes, check_size, trimmed


def read_parquet(path: Path) -> list[Table]:
    check_bytes(path.stat().st_size)
    try:
        scan = pl.scan_parquet(path, glob=False)
        check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
        if any(kind.is_nested() for kind in frame.dtypes):
            table = table_of_records(frame.to_dicts())
            table.place = "row"
            return [table]
        texts = frame.rename({name: str(at) for at, name in enumerate(frame.columns)}).cast(pl.String)
        columns = {name.strip(): cells.alias("") for name, cells in zip(frame.columns, trimmed(texts), strict=True)}
    except pl.exceptions.PolarsError as error:
        raise StoreError(f"It cannot be read as Parquet: {str(error).splitlines()[0]}") from None
    return [Table(columns, pl.int_range(1, len(frame) + 1, eager=True), "row")]


READER = Reader("Parquet", (".parquet", ".pq"), read_parquet)
