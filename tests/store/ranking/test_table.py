import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from store.db.benchmarks import set_direction
from store.errors import StoreError
from store.metrics import Direction, Metric
from store.ranking.board import Board, load_board
from store.ranking.filters import complete, quote, value_counts
from store.ranking.pareto import trade_off
from store.ranking.table import Ranking, View
from store.ranking.wording import decimals, number
from tests.helpers import add_results, result


@pytest.fixture
def ranks(store):
    def ranks(results, metrics=None, **view):
        if results:
            add_results(store, results, metrics)
        return [(row.result.method, row.rank) for row in Ranking(load_board(store, "mine"), View(**view))]

    return ranks


@pytest.fixture
def board(store):
    add_results(
        store,
        [
            result("oracles", role="retrain", klom=0.7, acc_val=97),
            result("GA", {"lr": 0.001, "Backbone": "RN50"}, klom=5, acc_val=91),
            result("GAD", {"lr": 0.01, "Backbone": "RN101"}, klom=4, acc_val=89),
            result("NPO", {"lr": 1e-5, "note": 'two words, "quoted"'}, klom=3, acc_val=95, flags=("estimate",)),
            result("scrub-new", klom=2),
        ],
    )
    return load_board(store, "mine")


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


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SCRUB", "scrub-new"),
        ("method:ga,npo", "NPO GA"),
        ("method:ga, npo", "NPO GA"),
        ("method:scr", "scrub-new"),
        ("method:sn", "scrub-new"),
        ("method=scr", ""),
        ("backbone=rn50", "oracles GA"),
        ("lr<=1e-3", "oracles NPO GA"),
        ("lr <= 1e-3 acc_val>92%", "oracles NPO"),
        ("lr=1e-2", "oracles GAD"),
        ("lr:0.00", ""),
        ("lr>5", ""),
        ("lr!=0.01 -oracles", "scrub-new NPO GA"),
        ("-source:imported", ""),
        ("po", "NPO"),
        ('"two words"', "NPO"),
        ('note="two words, ""quoted""" role:method', "NPO"),
        ("flag:estimate", "NPO"),
        ("klom=4", "GAD"),
        pytest.param("klom=4" + " " * 991 + "gad", "GAD", id="the longest"),
        (".* ' OR 1 --", ""),
    ],
)
def test_filters(board, query, expected):
    assert " ".join(row.result.method for row in Ranking(board, View(filter=query))) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("lr<=", "needs a value"),
        ("-", "needs a value"),
        ("<3", "needs a key"),
        ('"two', "quote"),
        ("lr>fast", "needs a number"),
        ("method>3", "is text"),
        ("acc_vla>3", "Did you mean acc_val"),
        pytest.param("a" * 1001, "at most 1,000 characters", id="too long"),
    ],
)
def test_wrong_filters_say_what_is_wrong(board, query, message):
    with pytest.raises(StoreError, match=message):
        Ranking(board, View(filter=query))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(
    st.lists(
        st.sampled_from([*'-:=<>!," \\(.*é', "lr", "method", "klom", "flag", "paper", "1e999", "nan", "3"]), max_size=7
    )
)
def test_any_typing_gives_a_table_or_a_message(board, parts):
    query = "".join(parts)
    assert all(isinstance(each, str) for each in complete(board, query))
    try:
        assert len(Ranking(board, View(filter=query))) <= len(board)
    except StoreError as problem:
        assert str(problem)


def test_completion_and_counts(board):
    assert complete(board, "x -back") == ["x -Backbone:"]
    assert complete(board, "method:NPO,g") == ["method:NPO,GA", "method:NPO,GAD"]
    assert value_counts(board, "role") == [("method", 4), ("retrain", 1)]
    [(value, _)] = value_counts(board, "note")
    assert [row.result.method for row in Ranking(board, View(filter=f"note={quote(value)}")) if row.rank] == ["NPO"]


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


def test_numbers_keep_their_digits_and_missing_is_never_zero():
    assert [number(value) for value in (None, 0.0, 99.92, 0.644, 3.9e-22, 1 / 3)] == [
        "—",
        "0",
        "99.92",
        "0.644",
        "3.9e-22",
        "0.333",
    ]
    assert number(0.25, decimals([1, 2])) == "0.25"


def test_keys_that_differ_only_far_down_or_between_methods_are_shown(store):
    results = [result("a", {"same": 1, "n": at, "late": at > 600, "by": "x", "own": 1}, klom=at) for at in range(700)]
    add_results(store, [*results, result("b", {"same": 1, "by": "y"}, klom=800)])
    board = load_board(store, "mine")
    assert Ranking(board, View()).differing_keys == ["n", "late", "by"]
    assert Ranking(board, View(filter="klom<9")).differing_keys == ["n"]
