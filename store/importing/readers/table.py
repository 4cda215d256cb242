"""A table of text, as every reader gives it, and the limits on what is read."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from store.errors import StoreError
from store.metrics import Direction

MOST_BYTES = 256 << 20
MOST_DOCUMENT_BYTES = 4 << 20
MOST_CELLS = 50_000_000
MOST_COLUMNS = 2000
MOST_NESTING = 32
_MOST_NAMED_LINES = 8


@dataclass
class Table:
    """Named columns of text, with whatever else the file says about them."""

    columns: dict[str, pl.Series]
    """Text without surrounding spaces; null where a cell is empty."""
    lines: pl.Series
    place: str = "line"
    """What `lines` counts from 1: line, record or row."""
    cell_lines: dict[str, pl.Series] = field(default_factory=dict)
    """Where one result's values stand on several lines, each column's own."""
    title: str = ""
    """Starts the name of its rows' groups."""
    uses: dict[str, str] = field(default_factory=dict)
    """What a column is for, where the kind of file settles that."""
    legend: dict[str, str] = field(default_factory=dict)
    """What the file says that a heading stands for."""
    stated: dict[str, Direction] = field(default_factory=dict)
    scale: str | None = None
    """percent or fraction, where the file says so."""
    is_printed: bool = False
    """In print, an empty name repeats the one above."""
    is_ours: bool = False
    """Exported by this product, so its names, settings and units need no interpreting."""
    benchmark: str | None = None
    """Set where the file is one run among many on a named benchmark."""
    method: str | None = None
    """Set where the file is one run, and its reader has worked out the method's name."""
    lacks_retrain_log: bool = False
    """The run was evaluated without the retrained model's log, so its PrivLeak is relative to chance."""
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int, column: str = "") -> str:
        return f"{self.place} {self.cell_lines.get(column, self.lines)[row]}"

    def places(self, rows: pl.Series, column: str = "") -> str:
        """Such as `lines 3, 7`. Only the first few are named."""
        lines = self.cell_lines.get(column, self.lines).gather(rows).unique(maintain_order=True)
        named = ", ".join(map(str, lines.head(_MOST_NAMED_LINES)))
        if len(lines) > _MOST_NAMED_LINES:
            named += f" and {len(lines) - _MOST_NAMED_LINES:,} more"
        return f"{self.place}s {named}" if len(lines) > 1 else f"{self.place} {named}"

    def add(self, name: str, text: str, use: str) -> None:
        """A column that holds one value throughout, unless the table has its own."""
        if name.lower() not in map(str.lower, self.columns):
            self.columns[name], self.uses[name] = pl.Series([text]).new_from_index(0, len(self)), use

    def keep(self, rows: pl.Series) -> None:
        self.lines = self.lines.filter(rows)
        for each in (self.columns, self.cell_lines):
            each.update({name: cells.filter(rows) for name, cells in each.items()})


@dataclass(frozen=True)
class Reader:
    """A file format. A module in `formats/` defines one as `READER`."""

    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path], list[Table]]
    recognises: Callable[[Path, str], bool] | None = None
    """Tells the format by a file's path and the start of its text, where the suffix does not settle it."""
    is_special_case: bool = False
    """It shares its suffix with a general format, and reads only the files that it recognises."""


def trimmed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.all().str.strip_chars()).select(pl.when(pl.all() != "").then(pl.all()))


def text_column(cells: Iterable[str | None]) -> pl.Series:
    return pl.Series([(cell and cell.strip()) or None for cell in cells], dtype=pl.String)


def check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise StoreError(f"It has {columns:,} columns, over the limit of {MOST_COLUMNS:,}. Keep those that you rank.")
    if rows * columns > MOST_CELLS:
        raise StoreError(f"It has {rows * columns:,} cells, over the limit of {MOST_CELLS:,}. Split it.")


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def check_bytes(size: int, most: int = MOST_BYTES) -> None:
    if size > most:
        raise StoreError(f"It has {size / 2**20:,.1f} MB, over the limit of {most >> 20:,} MB for its kind. Split it.")


def read_text(path: Path, most_bytes: int = MOST_BYTES) -> str:
    check_bytes(path.stat().st_size, most_bytes)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise StoreError(f"Line {line} is not UTF-8 text. Save the file as UTF-8.") from None
