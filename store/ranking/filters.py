"""The filter language: `scrub method:ga,npo lr<=1e-3 -source:reported "two words"`."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from store.db.results import FLAGS, SOURCES
from store.errors import StoreError, not_found
from store.ranking.board import FIELDS, Board

LONGEST_FILTER = 1000
TOO_LONG = f"A filter may have at most {LONGEST_FILTER:,} characters. Shorten it."

_QUOTED = r'"(?:[^"]|"")*+"'
_TERM = re.compile(rf'(?:{_QUOTED}|[^\s"])+')
_PARTS = re.compile(rf'(-?)(?:({_QUOTED}|[^"<>=:!]+)(<=|>=|!=|==|[<>=:]))?(.*)', re.DOTALL)
_VALUE = re.compile(rf'(?:{_QUOTED}|[^,"])+')
# Spaces around an operator go. Other runs of spaces are matched whole, so that none is scanned twice.
_SPACED = re.compile(rf"({_QUOTED})|\s*+(<=|>=|!=|==|[<>=,])\s*|(\s+)")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MOST_COMPLETIONS = 30


@dataclass(frozen=True)
class FilterTerm:
    """One word of a filter. Without a key, it is plain text to look for."""

    negated: bool
    key: str | None
    operator: str
    values: tuple[str, ...]


def parse(query: str) -> list[FilterTerm]:
    if len(query) > LONGEST_FILTER:
        raise StoreError(TOO_LONG)
    if query.count('"') % 2:
        raise StoreError('A quote is not closed: add the missing ".')
    terms = []
    for word in _TERM.findall(_SPACED.sub(r"\1\2\3", query)):
        minus, key, comparison, rest = _split(word)
        values = tuple(map(_unquote, _VALUE.findall(rest))) if key else (_unquote(rest),)
        if not key and re.match(r"[<>=:]|!=", rest):
            raise StoreError(f"{word} needs a key before it, as in lr<=0.1.")
        if not any(values):
            raise StoreError(f"{word} needs a value after it.")
        negated = bool(minus) != (comparison == "!=")
        terms.append(
            FilterTerm(negated, _unquote(key) or None, "=" if comparison in ("!=", "==") else comparison, values)
        )
    return terms


def matches(board: Board, query: str) -> pl.Series:
    """Which results pass. A reference has no settings, so it stays beside the methods that pass on theirs."""
    passes = on_settings = pl.repeat(True, len(board), eager=True)
    is_reference = ~board.keys["is_method"]
    for term in parse(query):
        if term.key is None:
            passes &= _has_text(board, term.values[0].lower()) != term.negated
            continue
        kind, column = _column(board, term.key)
        hit = _compare(board, column, term, kind).fill_null(False) != term.negated
        if kind == "config":
            on_settings &= hit
            hit |= is_reference & column.is_null()
        passes &= hit
    groups = board.keys["group"]
    return passes & groups.is_in(groups.filter(passes & on_settings).unique().implode())


def complete(board: Board, query: str) -> list[str]:
    """Ways to finish the last word of `query`, each as a whole query."""
    if len(query) > LONGEST_FILTER or query.count('"') % 2:
        return []
    _, key, comparison, rest = _split(re.split(r'[\s"]', query)[-1])
    if not key:
        typed = rest
        options = [quote(name) + ":" for name in (*FIELDS, *board.config_keys)]
        options += map(quote, board.metrics)
    elif comparison not in _ORDERINGS and _unquote(key).lower() in _keys(board):
        typed = rest.rpartition(",")[2]
        options = [quote(value) for value, _ in value_counts(board, _unquote(key), typed)]
    else:
        return []
    stem = query[: len(query) - len(typed)]
    fitting = [option for option in options if option.lower().lstrip('"').startswith(typed.lower())]
    return [stem + option for option in fitting[:_MOST_COMPLETIONS]]


def without_unfinished_key(board: Board, query: str) -> str:
    """Drops a last word that is on its way to being a key, and as plain text would match nothing."""
    stem, _, word = query.rpartition(" ")
    is_key = word and not query.count('"') % 2 and any(key.startswith(word.lower()) for key in _keys(board))
    return stem if is_key and not _has_text(board, word.lower()).any() else query


def value_counts(board: Board, key: str, prefix: str = "", most: int = 200) -> list[tuple[str, int]]:
    """A field's or config key's commonest values, with how many results have each."""
    kind, column = _column(board, key)
    if kind == "metric":
        return []

    def count() -> pl.DataFrame:
        values = column.str.extract_all(r"\w+").explode() if kind == "flag" else column
        return values.drop_nulls().rename("value").value_counts().sort("count", "value", descending=[True, False])

    counts = board.cached(("counts", key.lower()), count)
    return counts.filter(pl.col("value").str.to_lowercase().str.starts_with(prefix.lower())).head(most).rows()


def quote(word: str) -> str:
    return word if re.fullmatch(r'[^\s"<>=:!,-][^\s"<>=:!,]*', word) else '"' + word.replace('"', '""') + '"'


def _split(word: str) -> tuple[str, ...]:
    parts = _PARTS.fullmatch(word)
    assert parts is not None
    return parts.groups("")


def _unquote(text: str) -> str:
    return re.sub(_QUOTED, lambda quoted: quoted[0][1:-1].replace('""', '"'), text)


def _keys(board: Board) -> dict[str, tuple[str, str]]:
    """Every name that a filter may use, with its kind and its own spelling."""
    return (
        {key.lower(): ("config", key) for key in board.config_keys}
        | {key.lower(): ("metric", key) for key in board.metrics}
        | {name: ("field", name) for name in FIELDS}
        | dict.fromkeys(("flag", "flags"), ("flag", "flag"))
    )


def _column(board: Board, name: str) -> tuple[str, pl.Series]:
    keys = _keys(board)
    if name.lower() not in keys:
        raise not_found("filter key", name, keys)
    kind, key = keys[name.lower()]
    if kind == "config":
        return kind, board.settings(key)
    if kind == "metric":
        return kind, board.values(key)
    return kind, board.field(key)


def _has_text(board: Board, text: str) -> pl.Series:
    found = board.text.str.contains(text, literal=True)
    # Only whole words count here: `po` is a method, and also part of "reported".
    if text in (*SOURCES, "original", "retrain"):
        found |= (board.field("source") == text) | (board.field("role") == text)
    if text in FLAGS:
        found |= board.field("flag").str.contains(text)
    return found


def _compare(board: Board, column: pl.Series, term: FilterTerm, kind: str) -> pl.Series:
    numbers = [_number(value) for value in term.values]
    if term.operator in _ORDERINGS or kind == "metric":
        if None in numbers or (term.operator in _ORDERINGS and len(numbers) > 1):
            raise StoreError(f"{term.key}{term.operator} needs a number, not {','.join(term.values)!r}.")
        if kind in ("field", "flag"):
            raise StoreError(f"{term.key} is text: use {term.key}: and a value.")
        numeric = board.cached(("numeric", str(term.key).lower()), lambda: _numeric(column))
        ordering: Callable[..., pl.Series] | None = _ORDERINGS.get(term.operator)
        return ordering(numeric, numbers[0]) if ordering else numeric.is_in(numbers)
    if kind == "flag":
        return column.str.contains_any([value.lower() for value in term.values])
    distinct = board.cached(("distinct", str(term.key).lower()), lambda: column.unique().drop_nulls())
    chosen = [_choose(distinct, value, loosely=term.operator == ":") for value in term.values]
    return column.is_in(pl.concat(chosen).implode())


def _choose(distinct: pl.Series, value: str, loosely: bool) -> pl.Series:
    """The values equal to `value`. Failing that and `loosely`, those that it abbreviates or is part of."""
    lower, number = distinct.str.to_lowercase(), _number(value)
    equal = lower == value.lower()
    if number is not None:
        equal |= (_numeric(distinct) == number).fill_null(False)
    if equal.any() or not loosely:
        return distinct.filter(equal)
    initials = lower.str.replace_all(r"([^-_ ])[^-_ ]*[-_ ]*", "$1") == value.lower()
    if len(value) > 1 and initials.any():
        return distinct.filter(initials)
    return distinct.filter(lower.str.contains(value.lower(), literal=True) & _numeric(distinct).is_null())


def _numeric(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.strip_suffix("%").cast(pl.Float64, strict=False).fill_nan(None)
    return column


def _number(text: str) -> float | None:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        return None
    return None if math.isnan(number) else number
