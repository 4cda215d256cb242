"""Which config keys are worth showing."""

import polars as pl

from store.ranking.board import Board

# Most keys that vary do so within the first rows.
_FIRST_ROWS = 500


def differing_keys(board: Board, rows: pl.DataFrame, keys: list[str]) -> list[str]:
    """Of `keys`, those that vary within a method, and then those that vary between a group's methods.

    `rows` are some of `board.keys`. A key that one method has and another lacks tells nothing new.
    """
    methods = rows.select("position", "group", "method", "is_method").filter("is_method")
    first = methods.head(_FIRST_ROWS)
    within, across = [], []
    for key in keys:
        if board.is_constant(key):
            continue
        settings = board.settings(key)
        if any(_varies(some["method"], settings.gather(some["position"])) for some in (first, methods)):
            within.append(key)
            continue
        values = settings.gather(methods["position"])
        if _varies(methods["group"].filter(values.is_not_null()), values.drop_nulls()):
            across.append(key)
    return within + across


def _varies(owners: pl.Series, values: pl.Series) -> bool:
    return pl.DataFrame({"owner": owners, "value": values}).n_unique() > owners.n_unique()
