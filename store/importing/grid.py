"""Finds the table in rows of cells: its header, and the titles, sections and empty rows around it."""

import re
from collections.abc import Sequence

import polars as pl

from store.errors import StoreError
from store.importing import names
from store.importing.numbers import is_figure, is_no_value
from store.importing.options import NoResults
from store.importing.spellings import names_a_metric
from store.importing.table import Table, check_size, repeated, text_column

HEAD_ROWS = 60
Rows = Sequence[tuple[int, Sequence[str]]]
"""Each with its line."""

_CELLS = pl.exclude("line", "width")
_FILLED = pl.sum_horizontal(_CELLS.is_not_null())


def grid_of(rows: Rows, columns: int = 0) -> pl.DataFrame:
    """`line`, `width` (how many cells the row was written with), and the cells as `0`, `1`, …"""
    columns = max([columns, 1, *(len(cells) for _, cells in rows)])
    check_size(len(rows), columns)
    grid = {"line": [line for line, _ in rows], "width": [len(cells) for _, cells in rows]}
    return pl.DataFrame(grid, dict.fromkeys(grid, pl.Int64)).with_columns(
        text_column(cells[at] if at < len(cells) else None for _, cells in rows).alias(str(at)) for at in range(columns)
    )


def table_of(grid: pl.DataFrame, is_printed: bool = False) -> Table:
    is_comment = pl.col("0").str.contains(r"^#\s*\S").fill_null(False) & (pl.col("width") == 1)
    grid = grid.filter(_FILLED > 0, ~is_comment)
    head = grid.head(HEAD_ROWS).select(_CELLS).rows()
    start = next((at for at, row in enumerate(head) if _count(row) > 1), 0) if is_printed else _header_row(head)
    end = start + 1
    while end < len(head) - 1 and grid["width"][end] > 1 and _continues_header(head[start], head[end]):
        end += 1
    if end >= len(grid):
        raise NoResults("It holds no table with a header and rows.")
    header = [" ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*head[start:end], strict=True)]
    line, width = grid["line"][start], grid["width"][start]
    if any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in header) and not any(map(_is_familiar, header)):
        raise StoreError(f"Line {line} holds numbers where the columns' names should be. Add a header row.")

    is_header = pl.all_horizontal(pl.col(str(at)).eq_missing(name) for at, name in enumerate(head[start]))
    is_section = (pl.col("width") == 1) & (width > 1)
    body = grid.slice(end).filter(~is_header)
    sections = body.select(pl.when(is_section).then("0").forward_fill().filter(~is_section)).to_series()
    body = body.filter(~is_section)
    _check_widths(body, header, width)
    table = Table(_named_columns(body, header, line), body["line"], is_printed=is_printed)
    if sections.is_not_null().any():
        above = head[start - 1][0] if start and _count(head[start - 1]) == 1 else None
        table.columns["section"] = (sections.fill_null(above) if above else sections).alias("")
        table.uses["section"] = "group"
    return table


def _count(row: Sequence[str | None]) -> int:
    return sum(cell is not None for cell in row)


def _is_familiar(name: str) -> bool:
    return names.squashed(name) in (*names.METHOD, *names.METRIC) or names_a_metric(name)


def _header_row(head: list[tuple[str | None, ...]]) -> int:
    """Titles and notes above the header fill few cells."""
    widest = max(map(_count, head), default=0)
    wide = [at for at, row in enumerate(head) if _count(row) >= max(2, widest / 2)]
    for at in wide:
        cells = list(filter(None, head[at]))
        if any(map(_is_familiar, cells)) and not any(map(is_figure, cells)):
            return at
        if _count(head[at]) >= widest - 1 and (_count(head[at]) > 2 or head[at][0] is None):
            return at
    return wide[0] if wide else 0


def _continues_header(first: Sequence[str | None], row: Sequence[str | None]) -> bool:
    if any(is_figure(cell) or is_no_value(cell) for cell in row if cell):
        return False
    return row[0] in (None, first[0]) or (first[0] is None and _is_familiar(row[0] or ""))


def _check_widths(body: pl.DataFrame, header: list[str], width: int) -> None:
    """A row with a cell too few or too many has its values under the wrong names."""
    named = max((at for at, name in enumerate(header) if name), default=0) + 1
    spills = pl.any_horizontal(False, *(pl.col(str(at)).is_not_null() for at in range(width, len(header))))
    for line, cells in body.filter((pl.col("width") < named) | spills).select("line", "width").head(1).rows():
        remedy = "Quote or escape a separator within a cell." if cells > width else "Fill in the missing ones."
        raise StoreError(f"Line {line} has {cells} cells, and the header has {width}. {remedy}")


def _named_columns(body: pl.DataFrame, header: list[str], line: int) -> dict[str, pl.Series]:
    used = [(at, name) for at, name in enumerate(header) if name or body[str(at)].is_not_null().any()]
    first_named = next((at for at, name in used if name), 0)
    for at, name in used:
        if not name and at > first_named:
            raise StoreError(f"Column {at + 1} has values but no name on line {line}. Name it.")
    if twice := repeated(name for _, name in used if name):
        raise StoreError(f"Two columns on line {line} are named {twice!r}. Rename one.")
    return {name or f"column {at + 1}": body[str(at)].alias("") for at, name in used}
