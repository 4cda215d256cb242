from store.ranking.board import load_board
from store.ranking.table import Ranking, View
from tests.helpers import add_results, result


def test_keys_that_differ_only_far_down_or_between_methods_are_shown(store):
    results = [result("a", {"same": 1, "n": at, "late": at > 600, "by": "x", "own": 1}, klom=at) for at in range(700)]
    add_results(store, [*results, result("b", {"same": 1, "by": "y"}, klom=800)])
    board = load_board(store, "mine")
    assert Ranking(board, View()).differing_keys == ["n", "late", "by"]
    assert Ranking(board, View(filter="klom<9")).differing_keys == ["n"]
