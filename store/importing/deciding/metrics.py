"""Decides which metric each metric column holds, on which scale, and which way is better."""

from dataclasses import dataclass, replace
from typing import cast

import polars as pl

from store.errors import StoreError
from store.importing.deciding.columns import COMPLEMENT
from store.importing.deciding.headings import directed, own_metric
from store.importing.deciding.numbers import NumberReader, Numbers
from store.importing.options import Options, Question, as_flag
from store.importing.readers.table import Table
from store.importing.vocabulary import names
from store.importing.vocabulary.metrics import (
    METRICS,
    OPPOSITE,
    Heading,
    family_of,
    is_unlearning_accuracy,
    known_metric,
    read_heading,
    whole_of,
)
from store.metrics import KNOWN, Direction, Kind, Metric
from store.ranking.directions import LARGEST_FRACTION


@dataclass(frozen=True)
class ImportedMetric:
    """A column of the file as one metric, with its values on the product's scale."""

    column: str
    metric: Metric
    numbers: Numbers
    conversion: str = ""
    is_direction_given: bool = False
    """By the user, for this import, so it overrides what the benchmark has."""

    @property
    def values(self) -> pl.Series:
        return self.numbers.values


class MetricReader:
    """Reads one table's metric columns together, because one may be another's deviation or show its scale."""

    def __init__(
        self, table: Table, columns: list[str], numbers: NumberReader, roles: pl.Series, options: Options
    ) -> None:
        self._table, self._options, self._roles = table, options, roles
        self._numbers = {column: numbers.read(column) for column in columns}
        self._by_words = {frozenset(names.words(column)): column for column in reversed(columns)}
        self.deviation_columns = {each: column for column in columns if (each := self._deviation_column(column))}
        columns = [column for column in columns if column not in self.deviation_columns]
        self._headings = {column: self._heading(column) for column in columns}
        self._known = {column: self._recognise(column) for column in columns}

    def metric_columns(self) -> list[ImportedMetric]:
        """Where two columns are one known metric, as with val and test accuracy, one keeps its own name."""
        by_key: dict[str, ImportedMetric] = {}
        for column in sorted(self._known, key=self._claim):
            for read in _split_logarithms(self._metric_column(column), self._table):
                keys = read.metric.key, self._headings[column].name, column, f"{column} (other)"
                free = [key for key in keys if key not in by_key]
                if not free:
                    raise StoreError(f"Columns {by_key[column].column!r} and {column!r} are one metric. Rename one.")
                if free[0] != read.metric.key:
                    read = replace(read, metric=replace(read.metric, key=free[0], label=free[0]))
                by_key[free[0]] = read
        position = {column: at for at, column in enumerate(self._known)}
        return sorted(by_key.values(), key=lambda read: position[read.column])

    def _claim(self, column: str) -> tuple[bool, bool, bool]:
        """The column that sorts first gets a known metric's key."""
        is_said = self._said("column", column) in (*METRICS, COMPLEMENT)
        return not is_said, column not in METRICS, "test" in names.words(column)

    def _deviation_column(self, column: str) -> str | None:
        """`acc_std` beside `acc` or `acc_mean`. KLoM's mean and std are over examples, and stay metrics."""
        if self._table.is_ours:
            return f"{column} ±" if f"{column} ±" in self._numbers else None
        stem = [word for word in names.words(column) if word not in names.WORDS["mean"]]
        if "klom" in stem or not stem or names.has_word(column, "deviation"):
            return None
        for word in sorted(names.WORDS["deviation"]):
            other = self._by_words.get(frozenset([*stem, word]))
            if other and not any(self._options.about_column(option, other) for option in ("column", "direction")):
                return other
        return None

    def _heading(self, column: str) -> Heading:
        table = self._table
        if table.is_ours:
            return Heading(column.removeprefix("metrics."))
        heading = read_heading(names.bare_name(column))
        stated = table.stated.get(column) or table.stated.get(heading.name)
        return replace(heading, unit=self._numbers[column].unit or heading.unit, direction=heading.direction or stated)

    def _names_for(self, column: str) -> list[str]:
        """What an option may call a column."""
        known = self._known[column]
        return [column, self._headings[column].name, known.key if known else column]

    def _said(self, option: str, column: str) -> str | None:
        subjects = [column, self._headings[column].name] if option == "column" else self._names_for(column)
        return self._options.about_column(option, *subjects)

    def _recognise(self, column: str) -> Metric | None:
        table, heading, said = self._table, self._headings[column], self._said("column", column)
        if said and said in (*METRICS, COMPLEMENT):
            return METRICS[said.removeprefix("100-")]
        if table.is_ours:
            return METRICS.get(heading.name)
        name = heading.name
        if said == "metric" and name not in METRICS:
            return None
        if column in self.deviation_columns.values() or names.words(name)[-1:] == ("mean",):
            name = " ".join(word for word in names.words(name) if word not in names.WORDS["mean"] or "klom" in name)
        if name == "average_95" and "forget_klom_95" in table.columns:
            return METRICS["klom"]
        meaning = table.legend.get(column) or table.legend.get(name)
        explained = known_metric(meaning or "", heading.unit)
        if explained and explained.key in KNOWN:
            return explained
        if is_unlearning_accuracy(name) and not said:
            raise Question(
                f"Column {column!r} is forget accuracy in some tools and 100 minus it in others. Which is it here?",
                ("column", heading.name),
                {"acc_forget": "accuracy on the forget set", COMPLEMENT: "100 minus that accuracy"},
            )
        known = known_metric(name, heading.unit)
        # A legend or an arrow may give a name, such as RA or Acc_R, quite another meaning.
        is_contradicted = known and (known.direction, read_heading(column).direction) in OPPOSITE.items()
        if (meaning and len(name) < 3) or (is_contradicted and name not in METRICS):
            return None
        # The product's own gap has no sign, so lower is better only for such a one.
        if known is KNOWN["avg_gap"] and (self._numbers[column].values < 0).any():
            return None
        return None if known is KNOWN["cost"] and not self._whole_cost(column) else known

    def _whole_cost(self, column: str) -> int | None:
        """What the file writes for the cost of retraining, if it shows that. Other costs are no percentages."""
        if written := whole_of(self._options.get("scale", column) or self._headings[column].unit):
            return written
        retrained = set(self._numbers[column].values.filter(self._roles == "retrain").drop_nulls())
        if retrained in ({1}, {100}):
            return int(retrained.pop())
        # data-unlearning-bench writes its costs as shares of retraining.
        return 1 if column == "relative_cost" and "forget_klom_95" in self._table.columns else None

    def _metric_column(self, column: str) -> ImportedMetric:
        heading, known, numbers = self._headings[column], self._known[column], self._numbers[column]
        conversion, stated = "", heading.direction
        for other, of in self.deviation_columns.items():
            if of == column:
                numbers = replace(numbers, deviations=self._numbers[other].values)
        if known and (whole := whole_of(known.unit)) and (written := self._written_whole(column, known)) != whole:
            numbers = numbers.converted(lambda values: (values * whole / written).round_sig_figs(15))
            conversion = "× 100" if whole > written else "÷ 100"
        if self._said("column", column) == COMPLEMENT:
            numbers = numbers.converted(lambda values: (100 - values).round(12))
            conversion, stated = f"100 − value {conversion}".rstrip(), stated and OPPOSITE.get(stated, stated)

        metric = known or self._own_metric(column)
        metric = directed(metric, bool(known), replace(heading, direction=stated), self._said("direction", column))
        is_given = self._options.is_given_now("direction", *self._names_for(column))
        return ImportedMetric(column, metric, numbers, conversion, is_given)

    def _own_metric(self, column: str) -> Metric:
        """For a column that is no known metric, and so keeps its name."""
        name, unit = self._headings[column].name, self._headings[column].unit
        if self._options.is_given_now("scale", column, name) or column in self._options.subjects("scale"):
            unit = "%" if self._options.get("scale", column, name) == "percent" else "0–1"
        elif not unit and self._table.scale == "percent" and not family_of(name).is_expense:
            unit = "%"
        has_negatives = (self._numbers[column].values < 0).any()
        return own_metric(name, unit, self._table.legend.get(name, ""), has_negatives)

    def _written_whole(self, column: str, metric: Metric) -> int:
        """Whether the file writes the whole as 1 or as 100."""
        table, largest, whole = self._table, self._largest(column), whole_of(metric.unit) or 1
        if written := self._said_whole(column, metric):
            return written
        if table.is_ours or metric.key == "privleak":
            return whole
        if written := whole_of(self._headings[column].unit):
            return written
        if metric.key == "cost" and (written := self._whole_cost(column)):
            return written
        if largest > LARGEST_FRACTION or not largest:
            return 100 if largest else whole
        if written := whole_of(table.scale or ""):
            return written
        alike = [other for other, known in self._known.items() if known and _scale_group(known) == _scale_group(metric)]
        if whole == 1 or any(self._largest(other) > LARGEST_FRACTION for other in alike):
            return whole
        # No reference is so poor that it scores under 1% on the data that it should know.
        utilities = [other for other in alike if (known := self._known[other]) and known.kind is Kind.UTILITY]
        if any(self._numbers[other].values.filter(self._roles != "method").count() for other in utilities):
            return 1
        raise Question(
            f"No value of {column!r} is above 1. Are such columns on a scale of 0 to 1, or of 0 to 100?",
            ("scale", ""),
            {"fraction": "0 to 1", "percent": "0 to 100"},
        )

    def _said_whole(self, column: str, metric: Metric) -> int | None:
        """An answer for the whole file, or from before an edit, spares a column that is plainly on another scale."""
        said = self._said("scale", column)
        if not said or self._options.is_given_now("scale", *self._names_for(column)):
            return whole_of(said or "")
        is_named = not set(self._names_for(column)).isdisjoint(self._options.subjects("scale"))
        has_own_scale = not is_named and (metric.key == "privleak" or metric.unit == "0–1")
        if said == "fraction" and self._largest(column) > LARGEST_FRACTION and not has_own_scale:
            remedy = as_flag(("scale", column), said)
            self._table.notes.append(f"Column {column!r} exceeds 1, so it is not scaled. {remedy} would scale it.")
            return None
        return None if has_own_scale else whole_of(said)

    def _largest(self, column: str) -> float:
        return cast(float, self._numbers[column].values.abs().max() or 0.0)


def _scale_group(metric: Metric) -> str:
    """Metrics that one table writes on one scale: the accuracies, or the ROUGE scores."""
    return "rouge" if metric.unit == "0–100" else metric.key.partition("_")[0]


def _split_logarithms(read: ImportedMetric, table: Table) -> list[ImportedMetric]:
    """A p-value lies between 0 and 1. Negative ones are logarithms, and become a metric of their own."""
    name = names.squashed(read.metric.key)
    if table.is_ours or "log" in name or not (name == "forgetquality" or name.endswith(("pvalue", "pval"))):
        return [read]
    values, is_negative = read.values, (read.values < 0).fill_null(False)
    if (values > LARGEST_FRACTION).any():
        table.notes.append(f"Column {read.column!r} exceeds 1, so it is no p-value. It may be minus its logarithm.")
        name = read_heading(read.column).name
        direction = read.metric.direction if read.metric.stated or read.metric.is_chosen else Direction.UNKNOWN
        key = f"{name} (not a p-value)" if name == read.metric.key else name
        return [replace(read, metric=replace(read.metric, key=key, label=key, direction=direction, about=""))]
    if not is_negative.any():
        return [read]
    key = f"log_{read.metric.key}"
    known = METRICS.get(key, Metric(key, key))
    logarithm = replace(read.metric, key=key, label=known.label, about=known.about)
    note = f"Column {read.column!r} is negative on {table.places(is_negative.arg_true(), read.column)}"
    table.notes.append(f"{note}, so that is likely a p-value's logarithm. It is ranked apart, as {key}.")
    if not (values > 0).any():
        return [replace(read, metric=logarithm)]
    return [
        replace(read, numbers=Numbers(values.set(is_negative, None))),
        replace(read, metric=logarithm, numbers=Numbers(values.set(~is_negative, None))),
    ]
