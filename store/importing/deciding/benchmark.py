"""Decides what no table can alone: the things that depend on the other results of its benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from store.importing.deciding.groups import GroupSpellings
from store.importing.deciding.headings import headline_unfitness, needs_retrain
from store.importing.deciding.results import ResultTable
from store.importing.deciding.retrain_scores import RetrainRun, score_against_retrain
from store.importing.vocabulary.metrics import is_expense

NO_REFERENCE = "No row is a reference. If one is, add --role METHOD=retrain or --role METHOD=original."
NO_DIRECTION = "No score has a direction to rank by. Add --direction NAME=lower or --direction NAME=higher."
_MOST_WARNINGS = 3


@dataclass
class StoredResults:
    """What a benchmark holds from other files."""

    groups: list[str] = field(default_factory=list)
    retrains: list[RetrainRun] = field(default_factory=list)
    has_reference: bool = False


def decide_together(tables: Sequence[ResultTable], stored: StoredResults) -> None:
    """Completes the tables that one import sends to one benchmark."""
    spellings = GroupSpellings(stored.groups)
    for table in tables:
        if not table.source.is_ours:
            table.rows = table.rows.with_columns(group=spellings.respelled(table.rows["group"]))
    score_against_retrain(tables, stored.retrains)
    _warn_of_identical_methods(tables)
    if not stored.has_reference and not any(table.references for table in tables):
        for table in tables:
            table.notes.append(NO_REFERENCE)
    has_retrain = stored.retrains or any("retrain" in table.references.values() for table in tables)
    scores = [each.metric for table in tables for each in table.metrics if not is_expense(each.metric)]
    if scores and all(headline_unfitness(each) or (needs_retrain(each) and not has_retrain) for each in scores):
        tables[0].notes.append(NO_DIRECTION)


def _warn_of_identical_methods(tables: Sequence[ResultTable]) -> None:
    """Two methods that agree in every figure were most likely one model, scored twice."""
    fingerprints = [_fingerprints(table, number) for number, table in enumerate(tables) if len(table.metrics) > 1]
    if not fingerprints:
        return
    rows = pl.concat(fingerprints)
    if rows["figures"].n_unique() == len(rows):
        return
    alike = rows.group_by("group", "figures", maintain_order=True).agg(
        pl.col("method").unique(maintain_order=True), pl.col("table").last()
    )
    alike = alike.filter(pl.col("method").list.len() > 1).unique("method", maintain_order=True)
    for methods, number in alike.select("method", "table").head(_MOST_WARNINGS).rows():
        tables[number].notes.append(
            f"{methods[0]!r} and {methods[1]!r} have identical metrics. Was one model scored twice?"
        )


def _fingerprints(table: ResultTable, number: int) -> pl.DataFrame:
    """For each row with several figures, a hash of them. Times are left out, since they differ in any case."""
    metrics = sorted((each for each in table.metrics if not is_expense(each.metric)), key=lambda each: each.metric.key)
    figures = pl.DataFrame({str(at): each.values for at, each in enumerate(metrics or table.metrics)})
    rows = table.rows.select("group", "method", figures=figures.hash_rows(), table=pl.lit(number))
    return rows.filter(figures.select(pl.sum_horizontal(pl.all().is_not_null()) > 1).to_series())
