"""Tables as CSV, Markdown and LaTeX. Names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence

Cell = str | int | float | None

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def as_csv(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_no_formula(cell) for cell in row] for row in [header, *rows])
    return text.getvalue()


def as_markdown(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    lines = [[re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _one_line(cell)) for cell in row] for row in [header, *rows]]
    lines.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_latex(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    head, *body = (" & ".join(_latex(_one_line(cell)) for cell in row) + r" \\" for row in [header, *rows])
    start = rf"\begin{{tabular}}{{{'l' * len(header)}}}"
    return "\n".join([start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _no_formula(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _one_line(cell: Cell) -> str:
    return "" if cell is None else " ".join(str(cell).split())


def _latex(text: str) -> str:
    return re.sub(r"[\\~^&%$#_{}]", lambda special: _LATEX.get(special[0], "\\" + special[0]), text)
