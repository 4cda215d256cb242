"""Recording results and reading them back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from store.db.database import Store
from unlearn_tui._errors import public_errors

if TYPE_CHECKING:
    import polars as pl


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

    view = View(metric, filter, as_stated=stated, best_only=best, fold_seeds=fold_seeds)
    with public_errors():
        return ranked_frame(Ranking(load_board(Store(), benchmark), view))
