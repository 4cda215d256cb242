"""Tables in HTML. Only the text is read: nothing that a page links to is fetched or run."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

from store.importing.options import NoResults
from store.importing.readers.grid import Rows, SpanningCell, grid_of, has_figures, spread, table_of
from store.importing.readers.table import MOST_DOCUMENT_BYTES, Reader, Table, read_text

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
# Digits in a superscript must not join the number before them.
_TAGS_AS_TEXT = {"sup": "^", "sub": "_", "br": " "}


@dataclass
class HtmlTable:
    """One <table>, with the heading above it."""

    heading: str
    caption: str = ""
    cells: list[tuple[int, list[SpanningCell]]] = field(default_factory=list)

    @property
    def rows(self) -> Rows:
        for _, cells in self.cells:
            for cell in cells:
                cell.text = " ".join(cell.text.split()).removesuffix("^")
        return spread(self.cells, has_placeholders=False)


class _TableFinder(HTMLParser):
    """Collects a page's tables. `_inside` says what the text that comes next belongs to."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[HtmlTable] = []
        self._open: list[HtmlTable] = []
        self._heading, self._inside = "", ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self._open.append(HtmlTable(" ".join(self._heading.split())))
            self.tables.append(self._open[-1])
            self._inside = ""
        elif tag in _HEADINGS and not self._open:
            self._heading, self._inside = "", "heading"
        elif tag in ("script", "style") or (tag == "caption" and self._open):
            self._inside = tag
        elif tag in ("tr", "td", "th") and self._open:
            rows = self._open[-1].cells
            if tag == "tr" or not rows:
                rows.append((self.getpos()[0], []))
                self._inside = ""
            if tag != "tr":
                spans = {name: int(text) for name, text in attrs if text and re.fullmatch(r"[0-9]{1,9}", text)}
                rows[-1][1].append(SpanningCell("", spans.get("colspan", 1), spans.get("rowspan", 1)))
                self._inside = "cell"
        else:
            self.handle_data(_TAGS_AS_TEXT.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        if tag == "table" and self._open:
            self._open.pop()
        if tag in ("table", "td", "th", "caption", "script", "style") or (tag in _HEADINGS and not self._open):
            self._inside = ""

    def handle_data(self, data: str) -> None:
        if self._inside == "cell":
            self._open[-1].cells[-1][1][-1].text += data
        elif self._inside == "caption":
            self._open[-1].caption += data
        elif self._inside == "heading":
            self._heading += data


def find_tables(text: str) -> list[HtmlTable]:
    finder = _TableFinder()
    finder.feed(text)
    finder.close()
    for table in finder.tables:
        table.caption = " ".join(table.caption.split())
    return [table for table in finder.tables if table.cells]


def read_html(path: Path) -> list[Table]:
    tables = []
    for found in find_tables(read_text(path, MOST_DOCUMENT_BYTES)):
        if has_figures((rows := found.rows)[1:]):
            tables.append(table_of(grid_of(rows), is_printed=True))
            tables[-1].title = found.caption or found.heading
    if not tables:
        raise NoResults("It holds no HTML table with numbers.")
    if len(tables) == 1:
        tables[0].title = ""
    return tables


def _starts_as_html(_: Path, start: str) -> bool:
    return start.lstrip().startswith("<") and "<table" in start.lower()


READER = Reader("HTML", (".html", ".htm"), read_html, _starts_as_html)
