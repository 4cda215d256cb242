"""Tables in LaTeX, with their captions and the comments that explain them."""

import re
from functools import cache, lru_cache
from pathlib import Path

from pylatexenc import latex2text, latexwalker, macrospec

from store.errors import StoreError
from store.importing.options import NoResults
from store.importing.readers.grid import Rows, SpanningCell, grid_of, has_figures, spread, table_of
from store.importing.readers.table import MOST_DOCUMENT_BYTES, MOST_NESTING, Reader, Table, read_text
from store.importing.vocabulary import names

_BEGIN = re.compile(r"\\begin\{(tabular[x*y]?|longtable|NiceTabular)\}")
_COMMENT = re.compile(r"(\\.)|%.*")
_TOKEN = re.compile(r"\\(?:begin|end)\b|\\\\\*?(?:\[[-\d. ]+[a-z]{2}\])?|\\tabularnewline|\\.|[{}&]", re.DOTALL)
_RULES = re.compile(
    r"\\(?:(?:top|mid|bottom)rule|hline|hdashline|addlinespace|end(?:first)?head|end(?:last)?foot)\b(?:\[[\d.]+\w*\])?"
    r"|\\(?:cmidrule|cline|cdashline|rowcolor|noalign|label)(?:\[[^\]]*\])?(?:\([lr]*\))?\{[^{}]*\}"
)
_SPAN = re.compile(r"\\multi(column|row)\s*(?:\[\w\])?\{(-?\d+)\}")
# Each macro's arguments, and whether the last one is text.
_MACROS = {
    **dict.fromkeys(["multicolumn", "resizebox"], ("{{{", True)),
    **dict.fromkeys(["textcolor", "colorbox", "rotatebox", "scalebox", "raisebox", "href"], ("[{{", True)),
    **dict.fromkeys(["makecell", "shortstack", "thead", "num", "bm", "boldsymbol", "mbox", "uline"], ("[{", True)),
    **dict.fromkeys(["texttt", "textsf", "textup", "textsubscript", "textnormal", "mathtt"], ("{", True)),
    **dict.fromkeys(["cellcolor", "color", "footnote", "tnote", "phantom", "hphantom", "label"], ("[{", False)),
    **dict.fromkeys(["cite", "citep", "citet", "hspace", "vspace", "textsuperscript"], ("*[[{", False)),
    "multirow": ("[{{[{", True),
}
_SYMBOLS = {"textbackslash": "\\", "textasciitilde": "~", "textasciicircum": "^", "textless": "<", "textgreater": ">"}
_SYMBOLS |= {"textbar": "|", "textquotedbl": '"', "textasciigrave": "`", "textquotesingle": "'", "to": "→"}


def read_latex(path: Path) -> list[Table]:
    text = read_text(path, MOST_DOCUMENT_BYTES)
    # Comments become spaces, so that positions hold in both texts.
    code = _COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text)
    legend = dict(re.findall(r"([\w-]+) ?= ?([^,;=\n]+?)(?=[,;]|\.?$)", _comments(text), re.MULTILINE))
    tables, end, line = [], 0, 1
    while begin := _BEGIN.search(code, end):
        before, line = end, line + code.count("\n", end, begin.start())
        rows, end = _rows(code, begin, line)
        line += code.count("\n", begin.start(), end)
        if has_figures(rows):
            table = table_of(grid_of(rows), is_printed=True)
            table.legend = legend
            _describe(table, _caption(code, before, begin.start(), end), _comments(text[before : begin.start()]))
            tables.append(table)
    if not tables:
        raise NoResults("It holds no tabular environment with numbers.")
    if len(tables) == 1:
        tables[0].title = ""
    return tables


@lru_cache(maxsize=4096)
def plain_latex(source: str) -> str:
    if re.search(r"[\\${}~]|--", source):
        parsing, writing = _contexts()
        source = re.sub(r"\\\\|\\begin\{tabular\}(\[\w\])?\{(@\{\}|[^{}])*\}|\\end\{tabular\}", " ", source)
        source = source.replace("{,}", ",")
        try:
            source = writing.latex_to_text(source, latex_context=parsing)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            raise StoreError(f"The LaTeX {source.strip()[:60]!r} cannot be read.") from None
    return " ".join(source.split())


@cache
def _contexts() -> tuple[macrospec.LatexContextDb, latex2text.LatexNodes2Text]:
    parsing, writing = latexwalker.get_default_latex_context_db(), latex2text.get_default_latex_context_db()
    macros = [macrospec.MacroSpec(name, arguments) for name, (arguments, _) in _MACROS.items()]
    parsing.add_context_category("tables", macros, prepend=True)
    texts = {name: f"%({len(arguments)})s" if is_text else "" for name, (arguments, is_text) in _MACROS.items()}
    # A maths font is plain text here. By default, bold digits become other characters.
    texts |= dict.fromkeys(["mathbf", "mathit", "mathcal", "mathsf", "mathbb"], "%s") | _SYMBOLS
    writing.add_context_category("tables", [latex2text.MacroTextSpec(*each) for each in texts.items()], prepend=True)
    return parsing, latex2text.LatexNodes2Text(writing)


def _comments(text: str) -> str:
    return "\n".join(re.findall(r"^[ \t]*%+(.*)", text, re.MULTILINE))


def _group_end(code: str, start: int) -> int:
    """Where the first {…} from `start` ends."""
    depth = 0
    for token in _TOKEN.finditer(code, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token[0] == "}" and depth <= 0:
            return token.end()
    return len(code)


def _rows(code: str, begin: re.Match[str], line: int) -> tuple[Rows, int]:
    """The rows of the environment that `begin` opens on `line`, and where it ends."""
    start = _group_end(code, begin.end())
    start = _group_end(code, start) if begin[1][-1] in "x*y" else start
    first_line, line = line, line + code.count("\n", begin.start(), start)
    rows, cells, depth = [], [], 0
    for token in _TOKEN.finditer(code, start):
        depth += {"{": 1, "}": -1, r"\begin": 1, r"\end": -1}.get(token[0], 0)
        if depth > MOST_NESTING:
            raise StoreError(f"The table on line {first_line} is nested beyond the limit of {MOST_NESTING} levels.")
        is_end = depth < 0
        if is_end and token[0] == "}":
            break
        if is_end or (depth == 0 and token[0].startswith(("&", "\\\\", r"\tabularnewline"))):
            source, start = code[start : token.start()], token.end()
            cells.append(_RULES.sub("", source))
            if len(cells) == 1:
                row_line = line + source.rstrip().count("\n") if cells[0].strip() else line + source.count("\n")
            line += source.count("\n")
            if token[0] != "&":
                rows.append((row_line, list(map(_cell, cells))))
                cells = []
        if is_end:
            return spread(rows, has_placeholders=True), token.end()
    raise StoreError(f"The table on line {first_line} has unbalanced braces or no \\end. Write a percent sign as \\%.")


def _cell(source: str) -> SpanningCell:
    spans = {kind: int(count) for kind, count in _SPAN.findall(source)}
    text = "" if r"\caption" in source else plain_latex(source.strip())
    return SpanningCell(text, spans.get("column", 1), spans.get("row", 1))


def _caption(code: str, before: int, start: int, end: int) -> str:
    """The caption of the float that holds the table, above it or below."""
    opened, closed = code.rfind(r"\begin{table", before, start), re.compile(r"\\(end|begin)\{tab|\Z").search(code, end)
    found = code.find(r"\caption", start if opened < 0 else opened, closed.start() if closed else end)
    return plain_latex(code[code.find("{", found) : _group_end(code, found)]) if found >= 0 else ""


def _describe(table: Table, caption: str, comments: str) -> None:
    """Settings come from a comment such as `Split: rare | LR: 1e-4`, or from `LR=1e-4` in the caption."""
    table.title = re.split(r"(?<!\bvs)\. ", caption)[0].rstrip(".")
    if re.search(r"percentages|in percent\b|\(%\)|in %", caption):
        table.scale = "percent"
    settings = re.findall(r"(\w+) ?= ?([\w.-]*\w)", caption) + re.findall(r"\b(epoch|seed) (\d+)", caption)
    commented = re.findall(r"(?:^|\|) *(\w+): *([^|\s]+) *(?=\||$)", comments.rpartition("\n")[2])
    for name, value in commented + settings:
        if names.may_be_setting(name) or names.is_column(name, "group", "model"):
            table.add(name, value, "config")


READER = Reader("LaTeX", (".tex", ".latex"), read_latex, lambda _, start: bool(_BEGIN.search(start)))
