"""Turns rows of cells, as CSV, spreadsheets and printed tables hold them, into a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from store.errors import StoreError
from store.importing.options import NoResults
from store.importing.readers.header import Header, find_header, is_familiar
from store.importing.readers.table import MOST_COLUMNS, Table, check_size, repeated, text_column
from store.importing.vocabulary.cells import is_figure

HEAD_ROWS = 60
Rows = Sequence[tuple[int, Sequence[str]]]
"""Each with its line."""

_CELLS = pl.exclude("line", "width")
_MOST_SPREAD_CELLS = 2_000_000


@dataclass
class SpanningCell:
    """A cell of a printed table. With a negative number of rows, it reaches upwards."""

    text: str
    columns: int = 1
    rows: int = 1


def spread(rows: Sequence[tuple[int, list[SpanningCell]]], has_placeholders: bool) -> Rows:
    """Writes each cell's text into every place that it spans. One that is alone in its row names a section.

    LaTeX `has_placeholders`: an empty cell in each place that is covered from another row. HTML leaves those out.
    """
    texts: list[dict[int, str]] = [{} for _ in rows]
    widths, places = [], 0
    for number, (_, cells) in enumerate(rows):
        at = 0
        for cell in cells:
            while not has_placeholders and at in texts[number]:
                at += 1
            columns = min(max(cell.columns, 1), MOST_COLUMNS + 1) if len(cells) > 1 else 1
            first = max(0, number + cell.rows + 1) if cell.rows < 0 else number
            spanned = texts[first : number + max(cell.rows, 1)]
            places += columns * len(spanned)
            if places > _MOST_SPREAD_CELLS:
                raise StoreError(f"A table spans more than {_MOST_SPREAD_CELLS:,} cells, the limit for a printed one.")
            for row in spanned:
                for column in range(at, at + columns):
                    row[column] = row.get(column) or cell.text
            at += columns
        widths.append(at if has_placeholders else max(texts[number], default=-1) + 1)
    return [
        (line, [row.get(at, "") for at in range(width)])
        for (line, _), row, width in zip(rows, texts, widths, strict=True)
    ]


def has_figures(rows: Rows) -> bool:
    return any(is_figure(cell) for _, cells in rows for cell in cells)


def grid_of(rows: Rows, columns: int = 0) -> pl.DataFrame:
    """`line`, `width` (how many cells the row was written with), and the cells as `0`, `1`, …"""
    columns = max([columns, 1, *(len(cells) for _, cells in rows)])
    check_size(len(rows), columns)
    grid = {"line": [line for line, _ in rows], "width": [len(cells) for _, cells in rows]}
    return pl.DataFrame(grid, dict.fromkeys(grid, pl.Int64)).with_columns(
        text_column(cells[at] if at < len(cells) else None for _, cells in rows).alias(str(at)) for at in range(columns)
    )


def table_of(grid: pl.DataFrame, is_printed: bool = False) -> Table:
    """Leaves out titles, comments, empty rows and repeated headers. Section rows become a column."""
    is_comment = pl.when(pl.col("width") == 1).then("0").str.contains(r"^#\s*\S").fill_null(False)
    grid = _without(grid, pl.all_horizontal(_CELLS.is_null()) | is_comment)
    head = grid.head(HEAD_ROWS)
    header = find_header(head.select(_CELLS).rows(), head["width"].to_list(), is_printed)
    if header.end >= len(grid):
        raise NoResults("It holds no table with a header and rows.")
    line, width = grid["line"][header.start], grid["width"][header.start]
    if any(re.fullmatch(r"-?\d+[.,]\d+", name) for name in header.names) and not any(map(is_familiar, header.names)):
        raise StoreError(f"Line {line} holds numbers where the columns' names should be. Add a header row.")

    body, sections = _split_sections(grid.slice(header.end), header, width)
    _check_widths(body, header.names, width)
    if header.stacked:
        table = _stacked_table(body, header, line)
    else:
        table = Table(_named_columns(body, dict(enumerate(header.names)), line), body["line"])
    table.is_printed = is_printed
    if sections is not None:
        blocks = len(table) // len(body)
        table.columns["section"] = pl.concat([sections] * blocks).alias("")
        table.uses["section"] = "group"
    return table


def _without(grid: pl.DataFrame, unwanted: pl.Expr | pl.Series) -> pl.DataFrame:
    """Filtering copies a large grid, so it is done only if a row has to go."""
    rows = grid.select(unwanted).to_series()
    return grid.filter(~rows) if rows.any() else grid


def _split_sections(body: pl.DataFrame, header: Header, width: int) -> tuple[pl.DataFrame, pl.Series | None]:
    """The rows of values, and the section of each: the row above it that holds only a name, or repeats the header."""
    corner, first = header.levels[0][0], pl.col("0")
    repeats = [
        pl.all_horizontal(True, *(pl.col(str(at)).eq_missing(name) for at, name in enumerate(level) if at))
        for level in header.levels
        if any(level[1:])
    ]
    is_header = body.select(pl.any_horizontal(pl.col("line") < 0, *repeats)).to_series()
    has_new_corner = is_header & body.select(~first.is_in([level[0] or "" for level in header.levels])).to_series()
    is_alone = body.select(first.is_not_null() & pl.all_horizontal(pl.exclude("line", "width", "0").is_null()))
    # Further down, a lone name in a row of full width may as well be a method without values.
    has_sections = is_alone.item(0, 0) or is_header.any()
    is_section = is_alone.to_series() & ((body["width"] == 1) | has_sections) & (width > 1)
    is_section |= has_new_corner.fill_null(False)
    if not is_section.any():
        return _without(body, is_header), None
    above = header.title
    if has_new_corner.any():
        above = corner if corner and not is_familiar(corner) else above
        header.names[0] = "method" if above == corner else header.names[0]
    sections = body.select(pl.when(is_section).then(first).forward_fill()).to_series()
    is_value = ~(is_section | is_header)
    sections = sections.filter(is_value)
    if not sections.count():
        return body.filter(is_value), None
    return body.filter(is_value), sections.fill_null(above) if above else sections


def _check_widths(body: pl.DataFrame, names: list[str], width: int) -> None:
    """A row with a cell too few or too many has its values under the wrong names."""
    named = max((at for at, name in enumerate(names) if name), default=0) + 1
    spills = pl.any_horizontal(False, *(pl.col(str(at)).is_not_null() for at in range(width, len(names))))
    for line, cells in body.filter((pl.col("width") < named) | spills).select("line", "width").head(1).rows():
        remedy = "Quote or escape a separator within a cell." if cells > width else "Fill in the missing ones."
        raise StoreError(f"Line {line} has {cells} cells, and the header has {width}. {remedy}")


def _named_columns(body: pl.DataFrame, names: dict[int, str], line: int) -> dict[str, pl.Series]:
    used = {at: name for at, name in names.items() if name or body[str(at)].is_not_null().any()}
    first_named = next((at for at, name in used.items() if name), 0)
    for at, name in used.items():
        if not name and at > first_named:
            raise StoreError(f"Column {at + 1} has values but no name on line {line}. Name it.")
    if twice := repeated(filter(None, used.values())):
        raise StoreError(f"Two columns on line {line} are named {twice!r}. Rename one.")
    return {name or f"column {at + 1}": body[str(at)].alias("") for at, name in used.items()}


def _stacked_table(body: pl.DataFrame, header: Header, line: int) -> Table:
    """Blocks of columns that stand side by side, one for each data set or method, are put under one another."""
    blocks = {}
    for label in dict.fromkeys(header.stacked.values()):
        names = {at: name for at, name in enumerate(header.names) if header.stacked.get(at, label) == label}
        blocks[label] = _named_columns(body, names, line)
    empty = pl.Series(dtype=pl.String).clear(len(body))
    columns = {
        name: pl.concat([block.get(name, empty) for block in blocks.values()])
        for name in dict.fromkeys(name for block in blocks.values() for name in block)
    }
    check_size(len(body) * len(blocks), len(columns))
    name = header.stacked_name if header.stacked_name not in columns else f"{header.stacked_name} (header)"
    columns[name] = pl.concat([empty.fill_null(label) for label in blocks])
    return Table(columns, pl.concat([body["line"]] * len(blocks)), uses={} if name == "method" else {name: "label"})
