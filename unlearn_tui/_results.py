"""Recording results and reading them back."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, SupportsFloat

from store.db.forks import store_between_forks
from store.importing.logged import read_logged
from store.importing.saving.logged import save_logged
from unlearn_tui._errors import public_errors

if TYPE_CHECKING:
    import polars as pl


def log(
    benchmark: str,
    method: str,
    metrics: Mapping[str, SupportsFloat | None],
    config: object = None,
    role: Literal["method", "original", "retrain"] | None = None,
    *,
    group: str = "",
    scale: Literal["percent", "fraction"] | None = None,
    directions: Mapping[str, str | float] | None = None,
    replace: bool = False,
) -> str:
    """Records one result. Any number of processes and threads may call it at once.

    Nothing is overwritten: the same method and config with other values is a second row. A call that repeats a
    row exactly changes nothing.

    Args:
        benchmark: any name. A new one makes a new benchmark.
        method: the method's name.
        metrics: numbers, or NumPy or torch scalars. Their names are understood as an import's columns are.
        config: the settings, as a dictionary, a dataclass or an `argparse.Namespace`. It may be nested.
        role: `original` and `retrain` rows are references, which are not ranked. By default the name decides.
        group: ranks restart in each group.
        scale: how accuracies and other shares are given. By default each is in its metric's unit, which for
            accuracies is percent.
        directions: for a metric, `higher`, `lower`, `retrain`, or the number that is best.
        replace: move the rows that were logged with this method, config and group to the trash.

    Returns:
        The row's id, as in the `id` column of `table`.

    Raises:
        UnlearnError: for bad input, or a store that cannot be written.
    """
    with public_errors():
        logged = read_logged(method, metrics, config, role, group, scale, directions or {})
        with store_between_forks() as store:
            save_logged(store, benchmark, logged, replace)
    for warning in logged.warnings:
        warnings.warn(warning, stacklevel=2)
    return logged.result.id


def table(
    benchmark: str,
    metric: str | None = None,
    filter: str = "",
    *,
    best: bool = False,
    fold_seeds: bool = False,
    stated: bool = False,
) -> pl.DataFrame:
    """A benchmark's results in the order of `unlearn-tui rank`.

    Args:
        benchmark: an id from `unlearn-tui benchmarks`.
        metric: what to rank by. The default is the benchmark's headline metric.
        filter: a query such as `"method:ga,npo lr<=1e-3"`.
        best: keep each method's best setting, by its mean over seeds.
        fold_seeds: average the results that differ only in their seed.
        stated: rank in the direction that the source states.

    Returns:
        The columns `rank`, `method`, a typed one for each setting, one for each metric, `flags`, `group`, `role`,
        `source` and `id`. Ranks restart in each group, and are null for references and other unranked rows.

    Raises:
        UnlearnError: for an unknown benchmark or metric, or a filter that cannot be read.
    """
    from store.ranking.board import load_board
    from store.ranking.frame import ranked_frame
    from store.ranking.table import Ranking, View

    view = View(metric, filter or "", as_stated=stated, best_only=best, fold_seeds=fold_seeds)
    with public_errors():
        with store_between_forks() as store:
            board = load_board(store, str(benchmark))
        return ranked_frame(Ranking(board, view))
