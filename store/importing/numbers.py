"""Numbers as people write them: 94.1 ± 0.3, 94,1 %, 1.2×10^-5, a dash for none."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from store.db.results import setting_text
from store.importing.options import Options, Question
from store.importing.table import Table

ABSENT = ("-", "--", "---", "–", "—", "−", "n/a", "na", "n.a.", "#n/a", "nan", "null", "not recorded", "not reported")
_NO_VALUE = {*ABSENT, "none", "todo", "tbd", "oom", "?", "/", "...", "…", "∞", "-∞", "×", "✗", "#div/0!", "#value!"}

_DIGITS = r"(?:\d{1,3}(?:[ '’.,]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
_UNIT = r"%|ms|s|min|h|[kmg]b|[x×]"
_CELL = re.compile(
    rf"[~≈]? ?(?P<value>[-+]?{_DIGITS}) ?(?P<unit>{_UNIT})?"
    rf"(?: ?_?\(? ?± ?(?P<deviation>{_DIGITS}) ?(?P<late_unit>{_UNIT})?\)?)?"
    rf"(?P<aside> ?_?\([-+↑↓ ]*{_DIGITS}[%↑↓ ]*\)| ?\[[-+]?{_DIGITS}, [-+]?{_DIGITS}\])?[ ^*†‡↑↓]*",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SURE_DECIMAL = r"^[-+−]?(0{0}\d+|\d{{4,}}{0}\d+|[\d{1}]+{0}(\d{{1,2}}|\d{{4,}}))($|[^\d.,])"
_LONGEST_NUMBER = 120
_SAMPLED_CELLS = 200

Figure = tuple[float | None, float | None, str, bool]
"""A cell's value, its ± figure, its unit, and whether a figure in brackets follows."""


@dataclass(frozen=True)
class Numbers:
    values: pl.Series
    deviations: pl.Series | None = None
    units: tuple[str, ...] = ()
    """All that occur in the cells; the empty one for a bare number."""
    unread_row: int | None = None
    """The first cell that is neither a number nor a mark for none."""
    has_asides: bool = False


def is_figure(text: str) -> bool:
    return len(text) <= _LONGEST_NUMBER and bool(_PLAIN.fullmatch(text) or _CELL.fullmatch(_tidied(text)))


def is_no_value(text: str) -> bool:
    return text.strip("*_").lower() in _NO_VALUE


def share_of_numbers(cells: pl.Series) -> float | None:
    """Among a sample of the cells that hold anything; None where none does."""
    filled = cells.drop_nulls() if cells.has_nulls() else cells
    sampled = filled.gather_every(len(filled) // _SAMPLED_CELLS + 1) if len(filled) >= _SAMPLED_CELLS else filled
    sample = [text for text in sampled.to_list() if not is_no_value(text)]
    return sum(map(is_figure, sample)) / len(sample) if sample else None


class NumberReader:
    """Reads one table's numbers, with the decimal mark that the table uses."""

    def __init__(self, table: Table, options: Options) -> None:
        self._table, self._given = table, options.get("decimal")

    def read(self, column: str) -> Numbers:
        cells = self._table.columns[column]
        values = cells.cast(pl.Float64, strict=False)
        if self._has_decimal_commas:
            values = cells.str.replace_many([".", ","], ["?", "."]).cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return Numbers(values)
        others = cells.filter(values.is_null()).drop_nulls().unique(maintain_order=True)
        figures = []
        for text in others:
            if (figure := self._figure(text, column)) is None:
                return Numbers(values, unread_row=cells.index_of(text))
            figures.append(figure)
        found, deviations = (
            cells.replace_strict(others, pl.Series([each[part] for each in figures], dtype=pl.Float64), default=None)
            for part in (0, 1)
        )
        units = {unit for value, _, unit, _ in figures if value} | ({""} if (values != 0).any() else set())
        return Numbers(
            values.fill_null(found),
            deviations if deviations.is_not_null().any() else None,
            tuple(sorted(units)),
            has_asides=any(figure[3] for figure in figures),
        )

    def settings(self, cells: pl.Series) -> pl.Series:
        """One spelling for each number, so that 64.0 is 64 and 1e-4 is 0.0001. A mark for none is absent."""
        if self._table.is_ours:
            return cells
        others = cells.filter(~cells.str.contains(r"^[0-9]+$")).unique()
        changed = {text: setting for text in others if (setting := self._setting(text)) != text}
        return cells.replace(changed) if changed else cells

    def _setting(self, text: str) -> str | None:
        if text.lower() in ("true", "false", *ABSENT):
            return None if text.lower() in ABSENT else text.lower()
        number = _tidied(text).replace(",", ".") if self._has_decimal_commas else _tidied(text)
        # Beyond these bounds it is a name, such as the commit 12e4567.
        if len(number) > _LONGEST_NUMBER or not _PLAIN.fullmatch(number) or not abs(value := float(number)) < 1e15:
            return text
        return setting_text(int(value) if value.is_integer() else value)

    def _figure(self, text: str, column: str) -> Figure | None:
        if is_no_value(text) or text.lower().lstrip("+-") in ("inf", "infinity"):
            return None, None, "", False
        if len(text) > _LONGEST_NUMBER or not (found := _CELL.fullmatch(_tidied(text))):
            return None
        try:
            value, deviation = (
                self._number(digits, column, text) if digits else None for digits in found.group("value", "deviation")
            )
        except ValueError:
            return None
        return value, deviation, found["unit"] or found["late_unit"] or "", bool(found["aside"])

    def _number(self, digits: str, column: str, text: str) -> float:
        digits = re.sub("[ '’]", "", digits)
        decimal, thousands = ",." if self._has_decimal_commas else ".,"
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?", digits):
            is_plain = self._given or decimal in digits or digits.count(thousands) > 1
            if not is_plain and (self._has_decimal_commas or not self._count_decimals(".", ",")):
                where = self._table.where(self._table.columns[column].index_of(text) or 0, column)
                raise Question(
                    f"{text!r} ({where}, column {column!r}) may be a decimal or count thousands. "
                    "Which is the decimal mark?",
                    ("decimal", ""),
                    {"point": "a point: 1,234.5", "comma": "a comma: 1.234,5"},
                )
            digits = digits.replace(thousands, "")
        return float(digits.replace(decimal, "."))

    @cached_property
    def _has_decimal_commas(self) -> bool:
        if self._given or self._table.is_ours:
            return self._given == "comma"
        commas = self._count_decimals(",", ".")
        return commas > 0 and commas > self._count_decimals(".", ",")

    def _count_decimals(self, mark: str, other: str) -> int:
        """The cells in which `mark` cannot be separating thousands."""
        cells = pl.concat([cells.head(10_000) for cells in self._table.columns.values()])
        return int(cells.str.contains(_SURE_DECIMAL.format(re.escape(mark), other)).sum())


def _tidied(text: str) -> str:
    text = re.sub(r"^[−–]|(?<=[e^(])−", "-", " ".join(text.strip("*_$").split()))
    text = re.sub(r"^10\^(?=-)", "1e", text)
    return re.sub(r" ?[×x·⋅] ?10\^\(?([-+]?\d+)\)?", r"e\1", re.sub(r"\+/?-|\\pm", "±", text))
