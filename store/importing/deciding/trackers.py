"""Recognises the tables that W&B, TensorBoard and this product export, whose columns need no guessing."""

import re
from itertools import pairwise

import polars as pl

from store.export.formats import FOLDED_SEEDS
from store.importing.readers.table import Table, text_column

_OUR_HEADER = ["group", "rank", "method", "role", "source", "flags"]
_WANDB_FIELDS = {"Name", "State", "Notes", "User", "Tags", "Created", "Runtime", "Sweep", "ID", "Group", "Job Type"}
_LAST_STEP = "It is a chart, so each run's result is its last value."


def is_our_export(table: Table) -> bool:
    return table.is_ours or list(table.columns)[: len(_OUR_HEADER)] == _OUR_HEADER


def as_exported(table: Table) -> Table:
    if not table.is_ours:
        # CSV has an apostrophe before whatever a spreadsheet would take for a formula.
        guard = r"^'('*[-=+@])"
        table.columns = {re.sub(guard, r"\1", n): cells.str.replace(guard, "$1") for n, cells in table.columns.items()}
    table.is_ours = True
    for name in table.columns:
        if name in ("group", "method", "role", "flags", "paper"):
            table.uses[name] = name
        elif name in (*_OUR_HEADER, FOLDED_SEEDS):
            table.uses[name] = "ignore"
        else:
            table.uses[name] = "config" if name.startswith("config.") else "metric"
    return table


def wandb_uses(table: Table) -> dict[str, str]:
    """W&B's runs table has its own fields, then the config in alphabetical order, then the metrics in that order."""
    if len(_WANDB_FIELDS.intersection(table.columns)) < 4 or "Name" not in table.columns:
        return {}
    uses = dict.fromkeys(_WANDB_FIELDS - {"Name", "State"}, "ignore")
    rest = [name for name in table.columns if name not in _WANDB_FIELDS]
    restarts = [at for at, (before, name) in enumerate(pairwise(rest), 1) if name < before]
    if len(restarts) == 1:
        uses |= {name: "config" if at < restarts[0] else "metric" for at, name in enumerate(rest)}
    return uses


def chart_results(table: Table, file_name: str) -> Table | None:
    """For a chart from W&B or TensorBoard, a row for each run. An earlier step is no result, and must not win."""
    step, *others = table.columns
    if [step, *others] == ["Wall time", "Step", "Value"]:
        # TensorBoard names the file run-<run>-tag-<metric>.csv.
        named = re.fullmatch(r"run[-_](.+)-tag-(.+)", file_name)
        chart = _last_values(table, "Step", {"Value": ("", named[2] if named else "Value")})
        chart.method = named[1] if named else None
        del chart.columns["method"]
        chart.add("Wall time", table.columns["Wall time"][-1] or "", "ignore")
        return chart
    lines = [name for name in others if not name.endswith(("__MIN", "__MAX"))]
    has_bounds = len(lines) < len(others)
    if lines and (has_bounds or step == "Step") and all(" - " in name for name in lines):
        parts = {name: name.rpartition(" - ") for name in lines}
        # A line for a group of runs is named `<key>: <value> - <metric>`.
        series = {name: (run.rpartition(": ")[2], metric) for name, (run, _, metric) in parts.items()}
        return _last_values(table, step, {name: each for name, each in series.items() if not each[1].startswith("_")})
    return None


def _last_values(table: Table, step: str, series: dict[str, tuple[str, str]]) -> Table:
    """`series` gives the run and the metric of each column."""
    values: dict[str, dict[str, str]] = {}
    last_rows: dict[str, int] = {}
    for name, (run, metric) in series.items():
        if len(rows := table.columns[name].is_not_null().arg_true()):
            values.setdefault(run, {})[metric] = table.columns[name][rows[-1]]
            last_rows[run] = max(last_rows.get(run, 0), rows[-1])
    metrics = dict.fromkeys(metric for each in values.values() for metric in each)
    rows = pl.Series(list(last_rows.values()), dtype=pl.UInt32)
    columns = {"method": text_column(values), step: table.columns[step].gather(rows)}
    columns |= {metric: text_column(each.get(metric) for each in values.values()) for metric in metrics}
    uses = {"method": "method", step: "config"} | dict.fromkeys(metrics, "metric")
    return Table(columns, table.lines.gather(rows), table.place, uses=uses, notes=[_LAST_STEP])
