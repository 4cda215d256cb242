"""Reads a table's cells as numbers. A cell that is no number becomes missing, and a note names its line."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import polars as pl

from store.db.results import setting_text
from store.errors import StoreError
from store.importing.options import Options, Question
from store.importing.readers.table import Table
from store.importing.vocabulary import cells as written
from store.importing.vocabulary.metrics import names_a_metric, read_heading
from store.importing.vocabulary.names import CELLS

_SURE_DECIMAL = r"^[-+−]?(0{0}\d+|\d{{4,}}{0}\d+|[\d{1}]+{0}(\d{{1,2}}|\d{{4,}}))($|[^\d.,])"
_CELLS_THAT_SHOW_THE_MARK = 2000


@dataclass(frozen=True)
class Numbers:
    """One column's values, with the ± figures and the intervals that some cells have."""

    values: pl.Series
    deviations: pl.Series | None = None
    intervals: tuple[pl.Series, pl.Series] | None = None
    unit: str = ""

    def converted(self, convert: Callable[[pl.Series], pl.Series]) -> "Numbers":
        """`convert` is linear, and may turn the scale round."""
        deviations, intervals = self.deviations, self.intervals
        if deviations is not None:
            deviations = (convert(deviations) - convert(deviations * 0)).abs().round_sig_figs(12)
        if intervals is not None:
            low, high = map(convert, intervals)
            intervals = (high, low) if (low > high).any() else (low, high)
        return replace(self, values=convert(self.values), deviations=deviations, intervals=intervals)


class _WrittenNumber(NamedTuple):
    """What one cell holds."""

    value: float | None = None
    deviation: float | None = None
    low: float | None = None
    high: float | None = None
    unit: str = ""


class NumberReader:
    """Reads one table's numbers, with the decimal mark that the table uses."""

    def __init__(self, table: Table, options: Options) -> None:
        self._table, self._options = table, options
        self._said_mark = options.get("decimal")

    def read(self, column: str) -> Numbers:
        cells = self._table.columns[column]
        with_points = cells.str.replace_many([".", ","], ["?", "."]) if self._has_decimal_commas else cells
        values = with_points.cast(pl.Float64, strict=False)
        numbers = Numbers(values)
        if values.null_count() > cells.null_count():
            numbers = self._with_other_cells(column, values)
        if not numbers.values.is_finite().all():
            self._note_missing(column, numbers.values.is_infinite(), "is infinite")
            numbers = replace(numbers, values=_finite(numbers.values))
        return numbers

    def settings(self, cells: pl.Series) -> pl.Series:
        """One spelling for each number, so that 64.0 is 64 and 1e-4 is 0.0001. A mark for none is absent."""
        if self._table.is_ours:
            return cells
        others = cells.filter(~cells.str.contains(r"^[0-9]+$")).unique()
        changed = {text: setting for text in others if (setting := self._setting(text)) != text}
        return cells.replace(changed) if changed else cells

    def _with_other_cells(self, column: str, plain: pl.Series) -> Numbers:
        """`plain` has the cells that are bare numbers. Each other text is read once."""
        cells = self._table.columns[column]
        texts = cells.filter(plain.is_null()).drop_nulls().unique(maintain_order=True)
        read = {text: self._cell(text, column) for text in texts}
        odd = [text for text, number in read.items() if number is None]
        self._check_no_header(column, odd)
        self._note_missing(column, cells.is_in(odd), "is not a number")
        schema = dict.fromkeys(("value", "deviation", "low", "high"), pl.Float64) | {"unit": pl.String}
        parts = pl.DataFrame([each or _WrittenNumber() for each in read.values()], schema, orient="row")
        parts = parts.select(pl.all().gather(cells.replace_strict(texts, range(len(texts)), default=None)))
        parts = parts.with_columns(value=plain.fill_null(parts["value"]), unit=pl.col("unit").fill_null(""))
        unit, factors = self._one_unit(column, parts["value"], parts["unit"])
        values, deviations, low, high = (
            _finite(parts[name] * factors) for name in ("value", "deviation", "low", "high")
        )
        return Numbers(
            values.alias(""),
            deviations if deviations.count() else None,
            (low, high) if low.count() else None,
            unit,
        )

    def _one_unit(self, column: str, values: pl.Series, units: pl.Series) -> tuple[str, pl.Series]:
        """The column's unit, and the factor that brings each cell to it; null for a cell that cannot be brought."""
        heading_unit = read_heading(column).unit
        units = units.replace({"": heading_unit})
        counts = Counter(units.filter(values.fill_null(0) != 0))
        bare = values.filter(units == "").abs()
        if counts.keys() == {"", "%"} and not bare.is_between(0, 1, closed="right").any():
            del counts[""]
            units = units.replace({"": "%"})
        unit = max(counts, key=lambda each: (counts[each], each), default="")
        factors = {unit: 1.0}
        for sizes, usual in ((written.SECONDS, "s"), (written.MEGABYTES, "MB")):
            if unit in sizes and len(counts.keys() & sizes.keys()) > 1:
                unit = heading_unit if heading_unit in sizes else usual
                factors = {each: size / sizes[unit] for each, size in sizes.items()}
        by_cell = units.replace_strict(factors, default=None, return_dtype=pl.Float64).set(
            (values == 0).fill_null(False), 1
        )
        self._note_missing(column, by_cell.is_null() & values.is_not_null(), "is not in the column's unit")
        return unit, by_cell

    def _check_no_header(self, column: str, odd: list[str]) -> None:
        """The rows under a second header would come in under the first one's names."""
        for text in filter(names_a_metric, odd):
            if not re.search(r"\d", text):
                where = self._table.where(self._table.columns[column].index_of(text) or 0, column)
                raise StoreError(
                    f"Another table starts on {where}, with {text!r} under {column!r}. Give it its own file."
                )

    def _note_missing(self, column: str, is_missing: pl.Series, why: str) -> None:
        rows = is_missing.fill_null(False).arg_true()
        if len(rows):
            text, where = self._table.columns[column][rows[0]][:40], self._table.where(rows[0], column)
            note = f"{text!r} ({where}, column {column!r}) {why}, so it is missing."
            if len(rows) > 1:
                note += f" So are the cells on {self._table.places(rows[1:], column)}."
            self._table.notes.append(note)

    def _setting(self, text: str) -> str | None:
        if text.lower() in CELLS["absent"]:
            return None
        if text.lower() in ("true", "false"):
            return text.lower()
        number = written.tidied(text).replace(",", ".") if self._has_decimal_commas else written.tidied(text)
        # Beyond these bounds it is a name, such as the commit 12e4567.
        if len(number) > written.LONGEST_NUMBER or not written.PLAIN_NUMBER.fullmatch(number):
            return text
        if not abs(value := float(number)) < 1e15:
            return text
        return setting_text(int(value) if value.is_integer() else value)

    def _cell(self, text: str, column: str) -> _WrittenNumber | None:
        if written.is_no_value(text):
            return _WrittenNumber()
        if not (found := written.match_figure(text)):
            seconds = written.duration_seconds(text)
            return None if seconds is None else _WrittenNumber(seconds, unit="s")
        try:
            value = self._number(found["value"], column, text)
            deviation, low, high = (
                self._number(digits, column, text) if digits else None
                for digits in found.group("deviation", "low", "high")
            )
        except ValueError:
            return None
        is_interval = low is not None and high is not None and low <= value <= high
        if not is_interval and (found["aside"] or found["low"]):
            low = high = None
            self._table.notes.append("What stands in brackets after a value is left out.")
        return _WrittenNumber(value, deviation, low, high, written.unit_of(found["unit"] or found["late_unit"] or ""))

    def _number(self, digits: str, column: str, text: str) -> float:
        digits = re.sub("[ '’]", "", digits)
        decimal, thousands = ",." if self._has_decimal_commas else ".,"
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?", digits):
            is_plain = self._said_mark or decimal in digits or digits.count(thousands) > 1
            if not is_plain and (self._has_decimal_commas or not self._decimals["point"]):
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
        """What the cells show counts for more than an answer remembered from before the file was edited."""
        if self._options.is_given_now("decimal", "") or self._table.is_ours or not any(self._decimals.values()):
            return self._said_mark == "comma"
        return self._decimals["comma"] > self._decimals["point"]

    @cached_property
    def _decimals(self) -> dict[str, int]:
        """For each mark, how many cells have it where it cannot be separating thousands."""
        step = len(self._table) // _CELLS_THAT_SHOW_THE_MARK + 1
        cells = pl.concat([cells.gather_every(step) for cells in self._table.columns.values()])
        patterns = {"point": _SURE_DECIMAL.format(r"\.", ","), "comma": _SURE_DECIMAL.format(",", ".")}
        return {mark: int(cells.str.contains(pattern).sum()) for mark, pattern in patterns.items()}


def _finite(values: pl.Series) -> pl.Series:
    return values.set(~values.is_finite().fill_null(True), None)
