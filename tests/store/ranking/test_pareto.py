import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from store.ranking.board import Board
from store.ranking.pareto import trade_off
from store.ranking.table import Ranking, View


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(90, 94)), min_size=1, max_size=12))
def test_the_pareto_front_is_what_nothing_beats(board, points):
    metrics = [{"klom": float(klom), "acc_val": float(accuracy)} for klom, accuracy in points]
    frame = pl.concat([board.frame.slice(1, 1)] * len(points)).with_columns(
        metrics=pl.Series(metrics, dtype=board.frame.schema["metrics"])
    )
    ranking = Ranking(Board(board.benchmark, list(board.metrics.values()), frame), View())
    front = trade_off(ranking, ranking.groups[0], "klom", "acc_val").filter("on_front")
    unbeaten = [
        point for point in points if not any(k <= point[0] and a >= point[1] and (k, a) != point for k, a in points)
    ]
    assert sorted(front.select("x", "y").rows()) == sorted(unbeaten)
