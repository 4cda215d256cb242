"""Deleted results outlast the process that deleted them, a prune, and a later run."""

from dataclasses import replace

from store.db import trash
from store.ranking.board import load_board
from tests.helpers import add_results, cli_error, cli_json, result, run_cli

A, B = result("a", klom=1), result("b", klom=2)


def scores(store):
    return sorted((each.method, each.metrics["klom"]) for each in load_board(store, "mine").all_results())


def test_a_benchmark_deleted_long_ago_survives_a_prune_and_is_restored(store):
    add_results(store, [A, B])
    trash.delete(store, "mine")
    with store.write() as connection:
        connection.execute("UPDATE results SET deleted = deleted - 1e8")
    run_cli("cache prune")
    [listed] = cli_json("trash")
    assert (listed["benchmark"], listed["methods"], listed["results"]) == ("mine", ["a", "b"], 2)
    assert cli_json(f"trash restore {listed['id']}") == {"benchmark": "mine", "restored": 2, "left": 0}
    assert scores(store) == [("a", 1), ("b", 2)]
    assert "There is no" in cli_error(f"trash restore {listed['id']}")


def test_a_result_that_was_run_again_keeps_its_place_and_the_old_one_is_not_lost(store):
    add_results(store, [A, B])
    old, _ = trash.delete(store, "mine")
    add_results(store, [replace(A, metrics={"klom": 9})])
    assert [(each.results, each.restorable) for each in trash.list_trash(store)] == [(2, 1)]
    assert trash.undo(store, old) == 1 and scores(store) == [("a", 9), ("b", 2)]
    trash.delete(store, "mine", [A.id])
    assert trash.undo(store, old) == 1 and scores(store) == [("a", 1), ("b", 2)]


def test_a_copy_of_a_deleted_file_is_not_doubled(store, tmp_path):
    for name in ("one.csv", "two.csv"):
        (tmp_path / name).write_text("method,klom\na,1\nb,2\n")
    run_cli("import one.csv --benchmark mine", cwd=tmp_path)
    token, _ = trash.delete(store, "mine")
    run_cli("import two.csv --benchmark mine", cwd=tmp_path)
    assert trash.undo(store, token) == 0 and scores(store) == [("a", 1), ("b", 2)]


def test_emptying_takes_only_what_is_named(store):
    add_results(store, [A, B])
    for each in (A, B):
        trash.delete(store, "mine", [each.id])
    assert "--all" in cli_error("trash empty")
    assert cli_json(f"trash empty {trash.list_trash(store)[0].id}") == {"removed": 1}
    assert [each.methods for each in trash.list_trash(store)] == [["a"]]
    assert cli_json("trash empty --all") == {"removed": 1} and trash.list_trash(store) == []
