"""Reads a table's metric columns: which metric each is, its scale and direction, and its values."""

from dataclasses import dataclass, replace
from typing import cast

import polars as pl

from store.errors import StoreError
from store.importing import names
from store.importing.columns import COMPLEMENT, bare_name
from store.importing.numbers import NumberReader, Numbers
from store.importing.options import Options, Question
from store.importing.spellings import (
    METRICS,
    Heading,
    evident_direction,
    is_unlearning_accuracy,
    known_metric,
    read_heading,
    top_of,
)
from store.importing.table import Table
from store.metrics import KNOWN, Direction, Kind, Metric

# Scores such as 1.0000000000015 are still shares of 1.
_ONE = 1.001
_OPPOSITE = {Direction.HIGHER: Direction.LOWER, Direction.LOWER: Direction.HIGHER}


@dataclass(frozen=True)
class Measure:
    column: str
    metric: Metric
    values: pl.Series
    deviations: pl.Series | None
    conversion: str = ""
    is_direction_given: bool = False
    """By the user, so it overrides what the benchmark has."""


class MeasureReader:
    def __init__(self, table: Table, columns: list[str], numbers: NumberReader, options: Options) -> None:
        self._table, self._options = table, options
        self._numbers = {column: self._checked(column, numbers.read(column)) for column in columns}
        self._by_words = {tuple(names.words(column)): column for column in reversed(columns)}
        self.deviation_columns = {each: column for column in columns if (each := self._deviation_column(column))}
        columns = [column for column in columns if column not in self.deviation_columns]
        self._headings = {column: self._heading(column) for column in columns}
        self._known = {column: self._recognise(column) for column in columns}

    def measures(self) -> list[Measure]:
        """Where two columns are one known metric, as with val and test accuracy, one keeps its own name."""
        by_key: dict[str, Measure] = {}
        for column in sorted(self._known, key=lambda column: (column not in METRICS, "test" in names.words(column))):
            measure = self._measure(column)
            for key in (measure.metric.key, self._headings[column].name, column):
                if key not in by_key:
                    is_renamed = key != measure.metric.key
                    metric = replace(measure.metric, key=key, label=key) if is_renamed else measure.metric
                    by_key[key] = replace(measure, metric=metric)
                    break
            else:
                raise StoreError(f"Columns {by_key[column].column!r} and {column!r} are one metric. Rename one.")
        position = {column: at for at, column in enumerate(self._known)}
        return sorted(by_key.values(), key=lambda measure: position[measure.column])

    def _checked(self, column: str, numbers: Numbers) -> Numbers:
        table = self._table
        if (row := numbers.unread_row) is not None:
            raise Question(
                f"{table.columns[column][row][:40]!r} ({table.where(row, column)}, column {column!r}) is not a number. "
                "Correct the file, unless the column is no metric.",
                ("column", column),
                {"config": "the column is a setting", "ignore": "leave the column out"},
            )
        values, units = numbers.values, set(numbers.units)
        bare = values.filter(~table.columns[column].str.contains("%", literal=True)) if units == {"", "%"} else None
        if len(units) > 1 and (bare is None or bare.abs().is_between(0, 1, closed="right").any()):
            shown = " and ".join(unit or "none" for unit in numbers.units)
            raise StoreError(f"Column {column!r} mixes units ({shown}). Use one throughout.")
        if numbers.has_asides:
            table.notes.append("Figures in brackets after a value are left out.")
        if (finite := _finite(values)) is not values and (infinite := values.is_infinite()).any():
            table.notes.append(f"An infinite value ({table.where(infinite.arg_true()[0], column)}) is left out.")
        return replace(numbers, values=finite)

    def _deviation_column(self, column: str) -> str | None:
        """`acc_std` beside `acc` or `acc_mean`. KLoM's mean and std are over examples, and stay metrics."""
        if self._table.is_ours:
            return f"{column} ±" if f"{column} ±" in self._numbers else None
        stem = [word for word in names.words(column) if word not in ("mean", "avg")]
        if "klom" in stem or not stem or not {*stem}.isdisjoint(names.DEVIATION):
            return None
        spellings = (order for word in names.DEVIATION for order in ((*stem, word), (word, *stem)))
        return next(filter(None, map(self._by_words.get, spellings)), None)

    def _heading(self, column: str) -> Heading:
        table = self._table
        if table.is_ours:
            return Heading(column.removeprefix("metrics."))
        heading = read_heading(bare_name(column))
        stated = table.stated.get(column) or table.stated.get(heading.name)
        unit = max(self._numbers[column].units, default="") or heading.unit
        return replace(heading, unit=unit, direction=heading.direction or stated)

    def _said(self, option: str, column: str) -> str | None:
        known = self._known.get(column) if option != "column" else None
        return self._options.get(option, column, self._headings[column].name, *([known.key] if known else []))

    def _recognise(self, column: str) -> Metric | None:
        table, heading, said = self._table, self._headings[column], self._said("column", column)
        if said in (*METRICS, COMPLEMENT):
            return METRICS[said.removeprefix("100-")]
        if table.is_ours:
            return METRICS.get(heading.name)
        name = heading.name
        if column in self.deviation_columns.values():
            name = " ".join(word for word in names.words(name) if word not in ("mean", "avg"))
        if name == "average_95" and "forget_klom_95" in table.columns:
            return METRICS["klom"]
        meaning = table.legend.get(column) or table.legend.get(name)
        explained = known_metric(meaning or "", heading.unit)
        if explained and explained.key in KNOWN:
            return explained
        if is_unlearning_accuracy(name) and not said:
            raise Question(
                f"Column {column!r} is forget accuracy in some tools and 100 minus it in others. Which is it here?",
                ("column", name),
                {"acc_forget": "accuracy on the forget set", COMPLEMENT: "100 minus that accuracy"},
            )
        # A legend may give two letters, such as RA, quite another meaning.
        return None if meaning and len(name) < 3 else known_metric(name, heading.unit)

    def _measure(self, column: str) -> Measure:
        heading, known, numbers = self._headings[column], self._known[column], self._numbers[column]
        values, deviations, conversion, stated = numbers.values, numbers.deviations, "", heading.direction
        for other, of in self.deviation_columns.items():
            deviations = self._numbers[other].values if of == column else deviations
        if known and (top := top_of(known.unit)) and (written := self._written_top(column, known, top)) != top:
            values, conversion = (values * top / written).round_sig_figs(15), "× 100" if top > written else "÷ 100"
            deviations = None if deviations is None else (deviations * top / written).round_sig_figs(15)
        if self._said("column", column) == COMPLEMENT:
            values, conversion = (100 - values).round(12), f"100 − value {conversion}".rstrip()
            stated = stated and _OPPOSITE.get(stated, stated)

        unit = heading.unit or ("%" if self._table.scale == "percent" else "")
        about = self._table.legend.get(heading.name, "")
        metric = known or Metric(heading.name, heading.name, unit, evident_direction(heading.name), about=about)
        if stated and stated is not Direction.UNKNOWN:
            # Sources state some well-known metrics backwards. Those keep their direction, and the statement.
            metric = replace(metric, stated=stated)
            if not known or known.key not in KNOWN:
                metric = replace(metric, direction=stated, target=heading.target)
        if not known and metric.direction is Direction.LOWER and "forget" in names.words(f"{heading.name} {about}"):
            metric = replace(metric, kind=Kind.FORGETTING)
        if given := self._said("direction", column):
            is_named = given in tuple(Direction)
            direction, target = (Direction(given), 0.0) if is_named else (Direction.NEAREST, float(given))
            metric = replace(metric, direction=direction, target=target, is_chosen=True)
        deviations = None if deviations is None else _finite(deviations)
        return Measure(column, metric, _finite(values), deviations, conversion, bool(given))

    def _written_top(self, column: str, metric: Metric, top: int) -> int:
        """Whether the file writes the whole as 1 or as 100."""
        table, largest = self._table, self._largest(column)
        if written := top_of(self._options.get("scale", column, self._headings[column].name, metric.key) or ""):
            is_general = ("scale", "") in self._options.answers and len(self._scales_given()) == 1
            # An answer for the whole file does not overrule a column that is plainly on another scale.
            if not is_general or not (largest > _ONE or metric.key == "privleak" or top == 1):
                return written
        if table.is_ours or metric.key == "privleak":
            return top
        if written := top_of(self._headings[column].unit):
            return written
        if names.squashed(column) == "relativecost":
            return 1
        if largest > _ONE or not largest:
            return 100 if largest else top
        if written := top_of(table.scale or ""):
            return written
        family = [other for other, known in self._known.items() if known and _family(known) == _family(metric)]
        if top == 1 or any(self._largest(other) > _ONE for other in family):
            return top
        raise Question(
            f"No value of {column!r} is above 1. Are such columns on a scale of 0 to 1, or of 0 to 100?",
            ("scale", ""),
            {"fraction": "0 to 1", "percent": "0 to 100"},
        )

    def _scales_given(self) -> list[str]:
        return [subject for option, subject in self._options.answers if option == "scale"]

    def _largest(self, column: str) -> float:
        return cast(float, self._numbers[column].values.abs().max() or 0.0)


def _family(metric: Metric) -> str:
    """Metrics that one table writes on one scale: the accuracies, or the ROUGE scores."""
    return "rouge" if metric.unit == "0–100" else metric.key.partition("_")[0]


def _finite(values: pl.Series) -> pl.Series:
    finite = values.is_finite()
    return values if finite.all() else values.set(~finite.fill_null(True), None)
