"""Decides what each column is for."""

import re
from itertools import pairwise

import polars as pl

from store.importing import names
from store.importing.numbers import ABSENT, share_of_numbers
from store.importing.options import Options, Question
from store.importing.spellings import METRICS, names_a_metric
from store.importing.table import Table

USES = ("method", "config", "group", "metric", "ignore")
"""What a user may choose, besides a known metric's key."""
COMPLEMENT = "100-acc_forget"

_WANDB_FIELDS = {"Name", "State", "Notes", "User", "Tags", "Created", "Runtime", "Sweep", "ID", "Group", "Job Type"}
_LONGEST_SETTING = 300


def column_uses(table: Table, options: Options) -> dict[str, str]:
    """One of USES for each column, or role, flags, paper or notes. At most one is the method."""
    said = {name: answer for name in table.columns if (answer := options.get("column", name, bare_name(name)))}
    said = {name: "metric" if use in (*METRICS, COMPLEMENT) else use for name, use in said.items()}
    settled = {name: use for name, use in table.uses.items() if name in table.columns and use != "label"}
    if "method" in said.values():
        settled = {name: use for name, use in settled.items() if use != "method"}
    settled |= said
    method = next((name for name, use in settled.items() if use == "method"), None) or _method_column(table, settled)
    in_wandb = _wandb_uses(table)
    uses = {name: settled.get(name) or _use(table, name, method, in_wandb.get(name)) for name in table.columns}
    return {name: "method" if name == method else "config" if use == "method" else use for name, use in uses.items()}


def bare_name(column: str) -> str:
    prefix = names.CONFIG_PREFIX.match(column) or names.METRIC_PREFIX.match(column)
    return column[prefix.end() :] or column if prefix else column


def _method_column(table: Table, settled: dict[str, str]) -> str | None:
    texts = [
        name
        for name, cells in table.columns.items()
        if name not in settled and share_of_numbers(cells) is not None and not names_a_metric(name)
    ]
    by_name = {names.squashed(bare_name(name)): name for name in reversed(texts)}
    named = [by_name[name] for name in names.METHOD if name in by_name]
    if named and names.squashed(bare_name(named[0])) in names.LIKELY_METHOD:
        return named[0]
    others = (*names.GROUP, *names.MODEL, *names.BOOKKEEPING, *names.SPECIAL)
    texts = [name for name in texts if (share_of_numbers(table.columns[name]) or 0) < 0.5]
    unnamed = [name for name in texts if names.squashed(bare_name(name)) not in others and not names.is_setting(name)]
    for name in [*named, *unnamed]:
        if any(map(names.is_method, table.columns[name].drop_nulls().head(200).unique())):
            return name
    if named or len(unnamed) < 2:
        return next(iter(named or unnamed), None)
    if len(table) == 1:
        return None
    raise Question(
        f"Several columns hold names: {', '.join(map(repr, unnamed[:4]))}. What does {unnamed[0]!r} hold?",
        ("column", unnamed[0]),
        {"method": "the methods", "group": "what ranks restart for, such as data sets", "config": "a setting"},
    )


def _use(table: Table, column: str, method: str | None, in_wandb: str | None) -> str:
    cells, name = table.columns[column], bare_name(column)
    kind, numbers = names.squashed(name), share_of_numbers(cells)
    if in_wandb == "ignore" or column.startswith("_") or (numbers is None and not _holds_words(cells)):
        return "ignore"
    if kind in names.SPECIAL and not numbers:
        return names.SPECIAL[kind]
    if kind in names.GROUP or (kind in names.MODEL and _is_shared(cells, table.columns.get(method or ""))):
        return "group"
    if names.CONFIG_PREFIX.match(column):
        return "config"
    if column == "column 1" or table.uses.get(column) == "label":
        is_seed = cells.str.contains(r"(?i)^(seed|run|trial)?[ _=-]?\d+$").all()
        return ("ignore" if column == "column 1" else "config") if is_seed else "group"
    if kind in names.BOOKKEEPING or (kind == "rank" and table.is_printed and column == next(iter(table.columns))):
        return "ignore"
    if names_a_metric(name) or names_a_metric(table.legend.get(name, "")) or name in table.stated:
        return "metric"
    if (numbers or 0) < 0.5 and not (numbers and names.is_measured(name)):
        return "config" if max(cells.str.len_chars().drop_nulls().unique()) <= _LONGEST_SETTING else "ignore"
    if names.METRIC_PREFIX.match(column):
        return "metric"
    if names.is_setting(name):
        return "config"
    if names.is_measured(name) or in_wandb:
        return in_wandb or "metric"
    return "config" if _looks_chosen(cells) else "metric"


def _holds_words(cells: pl.Series) -> bool:
    """`none` is no number, but it may be a setting."""
    return bool((cells.str.to_lowercase() == "none").any()) and not cells.str.to_lowercase().is_in(ABSENT).any()


def _is_shared(cells: pl.Series, methods: pl.Series | None) -> bool:
    if methods is None or methods.n_unique() == 1:
        return cells.n_unique() < len(cells) or len(cells) == 1
    return pl.DataFrame({"cell": cells, "method": methods}).n_unique() > cells.n_unique()


def _looks_chosen(cells: pl.Series) -> bool:
    """Codes such as 007 are settings, and so are a few round numbers, each used again and again."""
    filled = cells.drop_nulls().head(2000)
    if filled.str.contains(r"^0\d+$").any():
        return True
    distinct = filled.unique()
    is_round = all(re.fullmatch(r"-?(\d+([.,]0)?|0[.,]0*\d5?|\d(\.0)?e-\d+)", text, re.IGNORECASE) for text in distinct)
    return is_round and len(filled) >= 4 and len(distinct) <= len(filled) / 2


def _wandb_uses(table: Table) -> dict[str, str]:
    """W&B writes its own fields, then the config in alphabetical order, then the metrics in that order."""
    if len(_WANDB_FIELDS.intersection(table.columns)) < 4 or "Name" not in table.columns:
        return {}
    uses = dict.fromkeys(_WANDB_FIELDS - {"Name"}, "ignore")
    rest = [name for name in table.columns if name not in _WANDB_FIELDS]
    restarts = [at for at, (before, name) in enumerate(pairwise(rest), 1) if name < before]
    if len(restarts) == 1:
        uses |= {name: "config" if at < restarts[0] else "metric" for at, name in enumerate(rest)}
    return uses
