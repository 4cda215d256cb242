import pytest

from store.db.benchmarks import set_direction
from store.metrics import Direction, Metric
from store.ranking.board import load_board
from store.ranking.table import Ranking, View
from tests.helpers import add_results, result


@pytest.fixture
def ranks(store):
    def ranks(results, metrics=None, **view):
        if results:
            add_results(store, results, metrics)
        return [(row.result.method, row.rank) for row in Ranking(load_board(store, "mine"), View(**view))]

    return ranks


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        (Direction.HIGHER, [("c", 1), ("R", None), ("b", 2), ("a", 3)]),
        (Direction.LOWER, [("a", 1), ("b", 2), ("R", None), ("c", 3)]),
        (Direction.NEAREST, [("a", 1), ("b", 1), ("R", None), ("c", 3)]),
        (Direction.RETRAIN, [("R", None), ("c", 1), ("b", 2), ("a", 3)]),
        (Direction.UNKNOWN, [("R", None), ("a", None), ("b", None), ("c", None)]),
    ],
)
def test_directions(ranks, direction, expected):
    results = [result("a", m=0.1), result("b", m=0.3), result("c", m=0.9), result("R", role="retrain", m=0.8)]
    assert ranks(results, [Metric("m", "m", direction=direction, target=0.2)]) == expected


def test_nearest_retrain_is_lower_where_a_group_has_none_and_ranks_restart(ranks):
    results = [result("R", role="retrain", group="x", acc_forget=90)]
    results += [
        result(f"{name}{group}", group=group, acc_forget=value)
        for group in "xy"
        for name, value in (("a", 5), ("b", 95))
    ]
    assert ranks(results) == [("R", None), ("bx", 1), ("ax", 2), ("ay", 1), ("by", 2)]


def test_a_user_gives_an_unknown_metric_its_direction(store, ranks):
    assert ranks([result("a", mine=1), result("b", mine=2)]) == [("a", None), ("b", None)]
    set_direction(store, "mine", "mine", Direction.HIGHER)
    assert ranks([]) == [("b", 1), ("a", 2)]


def test_missing_flagged_and_collapsed_results_are_unranked_with_their_reason(store):
    results = [
        result("original", role="original", klom=9, acc_retain=100),
        result("sound", klom=5, acc_retain=50),
        result("missing", acc_retain=90),
        result("broken", klom=1, acc_retain=49.9),
        result("flattered", klom=0.1, acc_retain=99, flags=("unreliable",)),
        result("nan", flags=("diverged",)),
    ]
    add_results(store, results)
    board = load_board(store, "mine")
    reasons = {row.result.method: row.unranked_because for row in Ranking(board, View(filter="-role:original"))}
    assert reasons == {
        "sound": None,
        "missing": "not reported",
        "broken": "collapsed",
        "flattered": "unreliable",
        "nan": "diverged",
    }
    assert [row.result.method for row in Ranking(board, View("acc_retain")) if row.rank] == [
        "missing",
        "sound",
        "broken",
    ]


def test_an_unreliable_figure_is_unranked_and_the_results_others_are_not(store):
    add_results(store, [result("a", klom=7, klom_retain=1, details={"unreliable_figures": ["klom_retain"]})])
    headline, split = (Ranking(load_board(store, "mine"), View(key)).row(0) for key in ("klom", "klom_retain"))
    assert (headline.rank, headline.result.flags) == (1, ())
    assert (split.rank, split.result.flags, split.unranked_because) == (None, ("unreliable",), "unreliable")


def test_best_setting_sorting_and_folded_seeds(store, ranks):
    results = [
        result(name, {"lr": lr, "seed": seed, "batch": 8}, klom=value + seed)
        for name, lr, value in (("a", 10, 1.0), ("a", 9, 4.0), ("b", 2, 2.5))
        for seed in (0, 2)
    ]
    assert ranks(results, best_only=True) == [("a", 1), ("b", 2)]
    assert ranks([], fold_seeds=True, sort="lr") == [("b", 2), ("a", 3), ("a", 1)]
    folded = Ranking(load_board(store, "mine"), View(fold_seeds=True))
    assert folded.row(0).result.metrics == {"klom": 2} and folded.row(0).deviations == {"klom": pytest.approx(2**0.5)}
    assert folded.differing_keys == ["lr"] and folded.index_of(results[1].id) == 0
    assert Ranking(folded.board, View(filter="lr=9")).differing_keys == ["seed"]
    assert len(Ranking(folded.board, View(filter="nothing", fold_seeds=True))) == 0


def test_rows_whose_intervals_cannot_tell_them_apart(store):
    add_results(
        store, [result(str(at), klom=at, details={"intervals": {"klom": [at - 0.3, at + 0.3]}}) for at in (1, 1.4, 1.9)]
    )
    ranking = Ranking(load_board(store, "mine"), View())
    assert [ranking.is_level_with_previous(index) for index in range(3)] == [False, True, False]
