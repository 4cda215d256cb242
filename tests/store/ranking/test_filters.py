import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from store.errors import StoreError
from store.ranking.filters import complete, quote, value_counts
from store.ranking.table import Ranking, View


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
