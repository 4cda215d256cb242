"""CSV and TSV, whatever their separator."""

import csv
import io
from collections import Counter
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from store.errors import StoreError
from store.importing.options import NoResults
from store.importing.readers.grid import HEAD_ROWS, grid_of, table_of
from store.importing.readers.table import Reader, Table, check_size, read_text, trimmed

_SEPARATORS = "\t;,|"
_HEAD_CHARACTERS = 1 << 20
_BLOCK_BYTES = 4 << 20


def read_csv(path: Path) -> list[Table]:
    text = read_text(path)
    try:
        _, width, separator = max(
            (_fit(text[:_HEAD_CHARACTERS], each) for each in _SEPARATORS), key=lambda fit: fit[:2]
        )
        if width < 2:
            raise NoResults("It holds no table: no commas, semicolons or tabs divide its lines into columns.")
        check_size(text.count("\n"), width)
        return [table_of(_grid(text, separator, width))]
    except (csv.Error, pa.ArrowInvalid) as error:
        _check_quotes(text, ",")
        raise StoreError(f"It cannot be read as CSV: {error}.") from None


def _reader(text: str, separator: str, strict: bool = False) -> "csv.Reader":  # type: ignore[name-defined]
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def _fit(head: str, separator: str) -> tuple[int, int, str]:
    """How many of the first rows a separator divides alike, and into how many cells."""
    widths = Counter(len(row) for row in islice(_reader(head, separator), HEAD_ROWS) if len(row) > 1)
    rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 0))
    return rows, width, separator


def _grid(text: str, separator: str, width: int) -> pl.DataFrame:
    """Arrow reads the rows of the usual width at speed, and hands over the others, such as titles."""
    odd_rows: list[tuple[int, list[str]]] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows.append((row.number, next(_reader(row.text, separator), [])))
        return "skip"

    has_quotes = '"' in text
    if has_quotes and f'{separator} "' in text:
        # Arrow takes a quote after a space for part of the cell.
        _check_quotes(text, separator)
        grid = grid_of(list(enumerate(_reader(text, separator), 1)))
    else:
        names = [str(at) for at in range(width)]
        usual = arrow_csv.read_csv(
            pa.BufferReader(text.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        lines = pl.int_range(1, len(usual) + len(odd_rows) + 1, eager=True).alias("line")
        lines = lines.filter(~lines.is_in([line for line, _ in odd_rows]))
        grid = trimmed(pl.DataFrame(usual)).select(lines, pl.lit(width, pl.Int64).alias("width"), pl.all())
        if odd_rows:
            odd = grid_of(odd_rows, width)
            check_size(len(grid) + len(odd), odd.width - 2)
            grid = pl.concat([grid, odd], how="diagonal").sort("line")
    # Only a quoted cell can hold a line's end.
    if has_quotes and (len(grid) != text.count("\n") + (not text.endswith("\n")) or text.count('"') % 2):
        grid = grid.with_columns(line=pl.Series(_check_quotes(text, separator)))
    return grid


def _check_quotes(text: str, separator: str) -> list[int]:
    """The line on which each row starts. A quote left open would swallow the rows after it."""
    reader, starts = _reader(text, separator, strict=True), [1]
    try:
        for _ in reader:
            starts.append(reader.line_num + 1)
    except csv.Error as error:
        raise StoreError(f"A quote on line {starts[-1]} is not closed where its cell ends ({error}).") from None
    return starts[:-1]


READER = Reader("CSV", (".csv", ".tsv", ".tab"), read_csv)
