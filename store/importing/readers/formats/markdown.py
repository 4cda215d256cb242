"""Tables in Markdown, with the headings above them and any legend that explains their columns."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from store.importing.options import NoResults
from store.importing.readers.formats.html import find_tables
from store.importing.readers.formats.latex import plain_latex
from store.importing.readers.grid import Rows, grid_of, has_figures, table_of
from store.importing.readers.leaderboard import complete_leaderboard
from store.importing.readers.table import MOST_DOCUMENT_BYTES, Reader, Table, read_text
from store.importing.vocabulary import names
from store.importing.vocabulary.metrics import read_heading

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_BLOCKS = MarkdownIt("commonmark").enable("table").disable("inline")
_RULE = re.compile(r"^[ >]*(?=.*\|)(?=.*-)[-|: \t]+$", re.MULTILINE)


def read_markdown(path: Path) -> list[Table]:
    text = read_text(path, MOST_DOCUMENT_BYTES)
    found = list(_tables(text))
    legends = [rows for _, rows in found if _is_legend(rows)]
    tables = []
    for title, rows in found:
        if rows not in legends and has_figures(rows[1:]):
            table = table_of(grid_of(rows), is_printed=True)
            table.title = title
            tables.append(table)
    if not tables:
        raise NoResults("It holds no Markdown table with numbers. A table needs a |---| line under its header.")
    for _, cells in (row for rows in legends for row in rows[1:] if len(row[1]) > 1):
        direction = read_heading(" ".join(cells[1:])).direction
        for table in tables:
            table.legend.setdefault(cells[0], cells[1])
            table.stated |= {cells[0]: direction} if direction else {}
    if len(tables) == 1:
        tables[0].title = ""
        complete_leaderboard(tables[0], text)
    return tables


def _is_legend(rows: Rows) -> bool:
    header = rows[0][1]
    explains = any(names.is_column(cell, "meaning") for cell in header)
    return explains and not any(names.is_column(cell, "method", "value") for cell in header)


def _tables(text: str) -> Iterator[tuple[str, Rows]]:
    """Each with the headings that lead to it, less those that lead to them all."""
    lines, tokens = text.split("\n"), _BLOCKS.parse(text)
    headings: dict[str, str] = {}
    found: list[tuple[list[str], Rows]] = []
    in_html = _html_tables(lines, tokens)
    end_of_text = Token("end", "", 0, map=[len(lines), len(lines)])
    for token, following in pairwise([*tokens, end_of_text, end_of_text]):
        while in_html and token.map and in_html[0][1][0][0] <= token.map[0]:
            caption, rows = in_html.pop(0)
            found.append(([*headings.values(), caption] if caption else list(headings.values()), rows))
        if token.type == "heading_open":
            headings = {tag: name for tag, name in headings.items() if tag < token.tag}
            headings[token.tag] = re.sub(r"^[^\w(\[]+ ", "", _plain(following.content))
        elif token.type == "table_open" and token.map:
            start, end = token.map
            numbers = [start, *range(start + 2, end)]
            found.append((list(headings.values()), [(number + 1, _cells(lines[number])) for number in numbers]))
    _check_all_found(text, {rows[0][0] + 1 for _, rows in found}, tokens)
    for path, rows in found:
        own = [name for name in path if not all(name in other for other, _ in found)]
        yield ", ".join(own), rows


def _html_tables(lines: list[str], tokens: list[Token]) -> list[tuple[str, Rows]]:
    """Each with its caption. Those in fenced code are examples."""
    visible = list(lines)
    for token in tokens:
        if token.type == "fence" and token.map:
            for number in range(*token.map):
                visible[number] = ""
    text = "\n".join(visible)
    if "<table" not in text.lower():
        return []
    return [
        (table.caption, [(line, list(map(_plain, cells))) for line, cells in table.rows]) for table in find_tables(text)
    ]


def _check_all_found(text: str, rules: set[int], tokens: list[Token]) -> None:
    """The parser takes a table whose rule has a cell too few for prose."""
    for token in tokens:
        if token.type == "inline" and token.map and (rule := _RULE.search(token.content)) and "\n" in token.content:
            line = token.map[0] + token.content.count("\n", 0, rule.start()) + 1
            if line not in rules:
                raise NoResults(f"The rule on line {line} does not have as many cells as the header above it.")


def _cells(line: str) -> list[str]:
    """Split here because the parser drops surplus cells and pads short rows in silence."""
    cells = re.findall(r"((?:\\.|[^|\\]|\\$)*)\|", re.sub(r"^[\s>]*\|?", "", line).rstrip() + "|")
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    is_section = cells[0].strip().startswith(("*", "_")) and not "".join(cells[1:]).strip()
    return [_plain(cell.strip()) for cell in (cells[:1] if is_section else cells)]


def _plain(source: str) -> str:
    if not re.search(r"[*_`\[<&\\$~]", source):
        return source
    if re.search(r"(?<!\\)\$", source):
        source = re.sub(r"(?<!\\)\$[^$]+\$", lambda formula: plain_latex(formula[0]), source)
    parts = []
    for token in _PARSER.parseInline(re.sub(r"<sup>[^<]*</sup>(?<!\d</sup>)", "", source))[0].children or []:
        if token.type in ("text", "code_inline"):
            parts.append(token.content)
        elif token.type == "html_inline":
            # Digits in a superscript must not join the number before them.
            parts.append({"<sup>": "^", "<sub>": "_", "<br>": " ", "<br/>": " ", "<br />": " "}.get(token.content, ""))
    return "".join(parts).strip()


READER = Reader("Markdown", (".md", ".markdown"), read_markdown, lambda _, start: bool(_RULE.search(start)))
