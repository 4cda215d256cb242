"""Decides what each column is for: from the user's answer, else the kind of file, else its name, else its cells."""

import re

import polars as pl

from store.errors import StoreError
from store.importing.deciding.trackers import wandb_uses
from store.importing.options import NoResults, Options, Question, as_flag, per_example_log
from store.importing.readers.table import Table
from store.importing.vocabulary import names
from store.importing.vocabulary.cells import is_figure, sample_of, share_of_numbers
from store.importing.vocabulary.metrics import METRICS, names_a_metric, read_heading, sounds_measured

USES = ("method", "config", "group", "metric", "ignore")
"""What a user may choose, besides a known metric's key."""
COMPLEMENT = "100-acc_forget"

_LONGEST_SETTING = 300
_ROUND = re.compile(r"-?(\d+([.,]0)?|0[.,]0*\d5?|\d(\.0)?e-\d+) ?%?", re.IGNORECASE)


def column_uses(table: Table, options: Options) -> dict[str, str]:
    """One of USES for each column, or role, status, flags or paper. At most one is the method."""
    said = {name: use for name in table.columns if (use := _said_use(name, options))}
    settled = {name: use for name, use in table.uses.items() if name in table.columns and use != "label"}
    if "method" in said.values():
        settled = {name: use for name, use in settled.items() if use != "method"}
    settled |= said
    methods = [name for name, use in settled.items() if use == "method"]
    if len(methods) > 1:
        raise StoreError(f"Only one column can be the method, not both {methods[0]!r} and {methods[1]!r}.")
    _check_not_a_log(table, settled)
    if not methods and not table.method and (method := _method_column(table, settled, options)):
        methods, settled[method] = [method], "method"
    in_wandb, method_cells = wandb_uses(table), table.columns[methods[0]] if methods else None
    return {name: settled.get(name) or _use(table, name, method_cells, in_wandb.get(name)) for name in table.columns}


def _said_use(column: str, options: Options) -> str | None:
    """A column that is given a direction or a scale is a metric."""
    spellings = column, read_heading(names.bare_name(column)).name
    if said := options.about_column("column", *spellings):
        return "metric" if said in (*METRICS, COMPLEMENT) else said
    described = {subject.casefold() for option in ("direction", "scale") for subject in options.subjects(option)}
    return "metric" if described.intersection(map(str.casefold, spellings)) else None


def _check_not_a_log(table: Table, settled: dict[str, str]) -> None:
    """With a column for the method, one column about examples may be a setting, such as the prompt."""
    examples = [name for name in table.columns if names.is_column(name, "example")]
    has_method = "method" in settled.values() or any(names.is_column(name, "method") for name in table.columns)
    most_settings = 1 if has_method else 0
    if len(table) > 1 and len(examples) > most_settings and not settled.keys() & examples:
        remedy = as_flag(("column", examples[0]), "config")
        raise NoResults(f"{per_example_log(examples[0])}\nIf each row is a run after all, add {remedy}.")


def _method_column(table: Table, settled: dict[str, str], options: Options) -> str | None:
    """A column named for it, else one that holds methods' names, else a likely one. --method overrules a lone name."""
    shares = {name: share_of_numbers(cells) for name, cells in table.columns.items() if name not in settled}
    filled = [name for name, share in shares.items() if share is not None and not names_a_metric(name)]
    by_name = {names.squashed(names.bare_name(name)): name for name in reversed(filled)}
    for name in names.COLUMNS["method"]:
        if name in by_name:
            return by_name[name]
    named = [by_name[name] for name in names.COLUMNS["run"] if name in by_name]
    unnamed = [name for name in filled if (shares[name] or 0) < 0.5 and _says_nothing(names.bare_name(name))]
    # Keys of a JSON object are likelier to be methods than any text within it.
    unnamed = [name for name in unnamed if name.startswith("level ") and name in table.uses] or unnamed
    candidates = [name for name in dict.fromkeys([*named, *unnamed]) if name in unnamed or not sounds_measured(name)]
    for name in candidates:
        if any(map(names.is_method, table.columns[name].drop_nulls().head(200).unique())):
            return name
    if candidates and (named or len(unnamed) == 1):
        is_one_name = table.columns[candidates[0]].n_unique() == 1
        return None if is_one_name and options.get("method") else candidates[0]
    if len(unnamed) < 2 or len(table) == 1 or options.get("method"):
        return None
    example = table.columns[unnamed[0]].drop_nulls()[0][:40]
    raise Question(
        f"Several columns on {table.where(0)} hold names: {', '.join(map(repr, unnamed[:4]))}. "
        f"What does {unnamed[0]!r}, with {example!r}, hold?",
        ("column", unnamed[0]),
        {"method": "the methods", "group": "what ranks restart for, such as data sets", "config": "a setting"},
    )


def _says_nothing(name: str) -> bool:
    is_listed = names.is_column(name, "group", "model", "bookkeeping", "status", "role", "flags", "paper", "config")
    return not is_listed and not names.may_be_setting(name) and not sounds_measured(name)


def _use(table: Table, column: str, methods: pl.Series | None, in_wandb: str | None) -> str:
    cells, (prefix, name) = table.columns[column], names.split_prefix(column)
    sample = sample_of(cells)
    if in_wandb == "ignore" or column.startswith("_") or (not sample and not _holds_none(cells)):
        return "ignore"
    figures = [text for text in sample if is_figure(text)]
    for use in ("role", "status", "flags", "paper"):
        if names.is_column(name, use) and (not figures or names.squashed(name) == "isreference"):
            return use
    if names_a_metric(name) or names_a_metric(table.legend.get(name, "")) or name in table.stated:
        return "config" if prefix == "config" else "metric"
    is_shared_model = names.is_column(name, "model") and _is_shared(cells, methods)
    if names.is_column(name, "group") or is_shared_model:
        _check_not_measured(column, figures)
        return "group"
    if prefix == "config":
        return "config"
    if column == "column 1" or table.uses.get(column) == "label":
        if names.is_setting(name) or cells.str.contains(r"(?i)^(seed|run|trial)?[ _=-]?\d+$").all():
            return "ignore" if column == "column 1" else "config"
        return "group"
    is_rank = names.squashed(name) == "rank" and table.is_printed and column == next(iter(table.columns))
    if names.is_column(name, "bookkeeping") or is_rank:
        return "ignore"
    if len(figures) < len(sample) / 2 or not figures:
        return _use_of_text(name, cells, sample)
    if prefix == "results":
        return "metric"
    if sounds_measured(name) and not names.is_setting(name):
        return in_wandb or "metric"
    return in_wandb or _use_of_numbers(table, column, figures)


def _use_of_text(name: str, cells: pl.Series, sample: list[str]) -> str:
    """Under a metric's name, text that starts as a number does is a figure in an odd form, and no setting."""
    if sounds_measured(name) and not names.is_setting(name) and any(re.match(r"\W*\d", text) for text in sample):
        return "metric"
    return "config" if max(cells.str.len_chars().drop_nulls().unique()) <= _LONGEST_SETTING else "ignore"


def _use_of_numbers(table: Table, column: str, figures: list[str]) -> str:
    """A setting shows in its name, or in round values that recur. Where that is not certain, a note says so."""
    distinct, are_round = set(figures), _are_round(figures)
    recur = len(figures) >= 4 and len(distinct) <= len(figures) / 2
    is_code = any(re.fullmatch(r"0\d+", text) for text in distinct)
    is_plain_name = all(names.may_be_setting(word) for word in names.words(column))
    if is_code or (names.is_setting(column) and (are_round or recur or is_plain_name)) or (is_plain_name and are_round):
        return "config"
    if names.is_setting(column) or (are_round and recur) or (names.may_be_setting(column) and (are_round or recur)):
        remedy = as_flag(("column", column), "metric")
        table.notes.append(f"Column {column!r} is taken for a setting. If it was measured, add {remedy}.")
        return "config"
    return "metric"


def _are_round(figures: list[str]) -> bool:
    return all(map(_ROUND.fullmatch, figures))


def _check_not_measured(column: str, figures: list[str]) -> None:
    """`Forget set` may name the set, or stand over the accuracy on it."""
    if len(set(figures)) > max(len(figures) / 2, 1) and not _are_round(figures):
        example = next(text for text in figures if not _ROUND.fullmatch(text))
        raise Question(
            f"Column {column!r} is named like a group, but holds figures such as {example!r}. Which is it?",
            ("column", column),
            {"metric": "a measured value", "group": "ranks restart for each of its values"},
        )


def _holds_none(cells: pl.Series) -> bool:
    """`none` is no number, but it may be a setting."""
    lowered = cells.str.to_lowercase()
    return bool((lowered == "none").any()) and not lowered.is_in(names.CELLS["absent"]).any()


def _is_shared(cells: pl.Series, methods: pl.Series | None) -> bool:
    if methods is None or methods.n_unique() == 1:
        return cells.n_unique() < len(cells) or len(cells) == 1
    return pl.DataFrame({"cell": cells, "method": methods}).n_unique() > cells.n_unique()
