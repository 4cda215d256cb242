"""One metric against another within a group, with the front of results that nothing beats on both."""

import polars as pl

from store.ranking.table import Ranking


def trade_off(ranking: Ranking, rows: range, x: str, y: str) -> pl.DataFrame:
    """For each row that has both metrics: its `index` in the ranking, `x`, `y`, `is_method`, `is_ranked`, `on_front`.

    References, and results that cannot be ranked on either metric, are never on the front.
    """
    across, up = ranking.scores(x), ranking.scores(y)
    points = ranking.frame.select(
        "is_method",
        x=across["value"],
        y=up["value"],
        x_badness=across["badness"],
        y_badness=up["badness"],
        is_ranked=pl.col("is_method") & across["is_rankable"] & up["is_rankable"],
    )
    points = points.with_row_index().slice(rows.start, len(rows)).drop_nulls(["x", "y"])
    distinct = points.filter("is_ranked").select("x_badness", "y_badness").drop_nulls().unique()
    best_so_far = pl.col("y_badness").cum_min().shift(fill_value=float("inf"))
    front = distinct.sort("x_badness", "y_badness").filter(pl.col("y_badness") < best_so_far)
    points = points.join(front.with_columns(on_front=True), ["x_badness", "y_badness"], "left", maintain_order="left")
    return points.with_columns(pl.col("on_front").fill_null(False) & pl.col("is_ranked"))
