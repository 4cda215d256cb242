"""Excel workbooks. Each visible sheet with numbers is a table, and a formula is read as the value last saved."""

import re
import warnings
import zlib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from store.errors import StoreError
from store.importing.options import NoResults
from store.importing.readers.grid import Rows, grid_of, has_figures, table_of
from store.importing.readers.table import Reader, Table, check_bytes, check_size

_MOST_UNPACKED_BYTES = 64 << 20
_MOST_ROWS = 1 << 20
_DAMAGE = (BadZipFile, zlib.error, EOFError, RuntimeError, ParseError, LookupError, ValueError, TypeError)


def read_workbook(path: Path) -> list[Table]:
    tables = []
    for name, rows in _sheets(path).items():
        if has_figures(rows[1:]):
            table = table_of(grid_of(rows))
            table.title, table.place = name, "row"
            tables.append(table)
    if not tables:
        raise NoResults("No sheet holds a table with numbers.")
    if len(tables) == 1:
        tables[0].title = ""
    return tables


def _sheets(path: Path) -> dict[str, Rows]:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            # openpyxl warns of styles and extensions that it leaves out.
            warnings.simplefilter("ignore")
            check_bytes(sum(member.file_size for member in ZipFile(file).infolist()), _MOST_UNPACKED_BYTES)
            workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return {sheet.title: _rows(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise StoreError(f"It cannot be read as an Excel workbook: {cause}") from None


def _rows(sheet: Any) -> Rows:
    """All as wide as the widest, as in the CSV that a spreadsheet saves."""
    # A sheet may claim any size, and openpyxl would pad it to that.
    sheet.reset_dimensions()
    rows, width = [], 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > _MOST_ROWS:
            raise StoreError(f"Sheet {sheet.title!r} has more than {_MOST_ROWS:,} rows, which is the limit.")
        texts = list(map(_text, cells))
        while texts and not texts[-1]:
            texts.pop()
        if texts:
            rows.append((number, texts))
            width = max(width, len(texts))
            check_size(len(rows), width)
    return [(number, texts + [""] * (width - len(texts))) for number, texts in rows]


def _text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if cell.data_type == "n" and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
        return f"{cell.value * 100:.15g}%"
    return str(cell.value)


READER = Reader("Excel", (".xlsx", ".xlsm"), read_workbook)
