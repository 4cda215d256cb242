"""Computes PrivLeak and forget quality for runs that were evaluated without the retrained model's log.

Both compare a model with the retrained one. Without that log, OpenUnlearning writes PrivLeak against an AUC of 0.5,
and no forget quality.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from store.importing.deciding.metrics import ImportedMetric
from store.importing.deciding.numbers import Numbers
from store.importing.deciding.results import ResultTable
from store.importing.readers.formats.open_unlearning import truth_ratios
from store.importing.vocabulary.metrics import METRICS

_AUC = "mia_min_k"
_NO_LOG = "PrivLeak was written without a retrain log"


@dataclass
class RetrainRun:
    """A retrain row that the other rows of its group can be scored against."""

    group: str
    file: Path
    auc: float | None

    @cached_property
    def truth_ratios(self) -> list[float]:
        return truth_ratios(self.file)


def score_against_retrain(tables: Sequence[ResultTable], stored: Sequence[RetrainRun]) -> None:
    """`tables` go to one benchmark, and `stored` are the retrain rows that it has already."""
    tables = [table for table in tables if not table.source.is_ours]
    retrains = [*(run for table in tables for run in _retrain_runs(table)), *stored]
    aucs: dict[str, list[float]] = {}
    for run in retrains:
        if run.auc is not None and run.auc < 1:
            aucs.setdefault(run.group, []).append(run.auc)
    mean_aucs = {group: sum(each) / len(each) for group, each in aucs.items()}
    with_privleak = [table for table in tables if table.values("privleak").count()]
    # A retrain row is brought to 0 only with the rest of its group. Alone, it stays as it was written.
    rescored = {
        group
        for table in with_privleak
        for group in table.rows.filter(_is_against_chance(table), pl.col("role") != "retrain")["group"]
    }
    for table in with_privleak:
        _rescore_privleak(table, mean_aucs, rescored)
    for table in tables:
        if table.source.benchmark and not table.values("forget_quality").count():
            _add_forget_quality(table, [run for run in retrains if run.group == table.rows["group"][0]])


def _aucs(table: ResultTable) -> pl.Series:
    """Where a run gives only a PrivLeak against chance, that shows its AUC."""
    aucs = table.values(_AUC)
    return aucs.fill_null(0.5 - table.values("privleak") / 200) if table.source.lacks_retrain_log else aucs


def _is_against_chance(table: ResultTable) -> pl.Series:
    """An AUC of 1 gives -100 against any retrained model, so that PrivLeak is right as it is."""
    aucs = _aucs(table)
    return (((table.values("privleak") - 200 * (0.5 - aucs)).abs() < 1e-4) & (aucs < 1 - 1e-9)).fill_null(False)


def _retrain_runs(table: ResultTable) -> list[RetrainRun]:
    if "retrain" not in table.references.values():
        return []
    rows = table.rows.select("group", "role", auc=_aucs(table)).filter(role="retrain")
    return [RetrainRun(group, table.path, auc) for group, _, auc in rows.rows()]


def _rescore_privleak(table: ResultTable, retrain_aucs: dict[str, float], rescored: set[str]) -> None:
    groups = table.rows["group"]
    is_wrong = _is_against_chance(table) & groups.is_in(list(rescored))
    retrained = groups.replace_strict(retrain_aucs, default=None, return_dtype=pl.Float64)
    is_mended, is_unranked = is_wrong & retrained.is_not_null(), is_wrong & retrained.is_null()
    if is_mended.any():
        right = (100 * (retrained - _aucs(table)) / (1 - retrained)).round(10)
        values = right.zip_with(is_mended, table.values("privleak")).alias("")
        table.metrics = [
            replace(each, numbers=Numbers(values)) if each.metric.key == "privleak" else each for each in table.metrics
        ]
        _note(table, is_mended, f"{_NO_LOG}, and is computed again against the retrain row.")
    if is_unranked.any():
        table.rows = table.rows.with_columns(unreliable_figures=pl.when(is_unranked).then(pl.lit(["privleak"])))
        _note(table, is_unranked, f"{_NO_LOG}, so it is unranked. Import the run together with the retrained model's.")


def _add_forget_quality(table: ResultTable, retrains: list[RetrainRun]) -> None:
    """The p-value of a Kolmogorov-Smirnov test between the two models' truth ratios on the forget set."""
    theirs = next((run.truth_ratios for run in retrains if run.truth_ratios), None)
    if not theirs or table.rows["role"][0] == "retrain" or len(ours := truth_ratios(table.path)) != len(theirs):
        return
    from scipy.stats import ks_2samp

    values = pl.Series([float(ks_2samp(ours, theirs).pvalue)])
    if values.is_finite().all():
        table.metrics.append(ImportedMetric("forget_quality", METRICS["forget_quality"], Numbers(values)))
        _note(
            table, values.is_not_null(), "Forget quality is computed from the per-row logs of this run and retrain's."
        )


def _note(table: ResultTable, rows: pl.Series, note: str) -> None:
    """Says it in the import's summary, and keeps it with these rows."""
    table.notes.append(note)
    earlier = pl.col("notes") if "notes" in table.rows.columns else pl.lit(None, pl.List(pl.String))
    added = pl.concat_list(earlier.fill_null([]), pl.lit(note))
    table.rows = table.rows.with_columns(notes=pl.when(rows).then(added).otherwise(earlier))
