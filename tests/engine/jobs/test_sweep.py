import pytest

from engine.jobs import queue
from engine.jobs.rerun import confirmation, draft_of, promotion
from store.ranking.board import load_board
from tests.helpers import cli_json
from tests.jobs import finish, results_of, submit


def test_a_sweep_promotes_its_best_labels_the_winner_and_never_repeats_itself(measured, catalog):
    sweep = {"options": {"lr": "0.01,0.1,1e30", "epochs": "1,3"}}
    ended = finish(measured, submit(measured, catalog, **sweep))
    results = {(each.config["lr"], each.config["epochs"]): each for each in results_of(measured, ended)}
    winner = results[0.1, 3]
    assert (winner.id, winner.flags, winner.details["best_of"]) == (ended.outcome["winner"], (), 6)
    assert results[0.01, 1].flags == ("estimate",) and results[1e30, 1].flags == ("diverged",)
    assert queue.read_log(measured, ended.id).count("finetune: 0 cached") == 3

    again = finish(measured, submit(measured, catalog, **sweep))
    assert again.outcome["reused"] == 6 and "to make" not in queue.read_log(measured, again.id)

    check = finish(measured, queue.submit(measured, catalog, confirmation(measured, catalog, "digits/class:3", winner)))
    [fresh] = results_of(measured, check)
    assert (fresh.group, fresh.config["seed"]) == ("100 models, draw 2", 1)
    assert fresh.details["oracle_margins"] != winner.details["oracle_margins"]
    assert fresh.metrics["klom"] == pytest.approx(winner.metrics["klom"], abs=0.4)
    board = load_board(measured, "digits/class:3")
    assert board.result(board.position(winner.id)).details["confirmed"]["klom"] == fresh.metrics["klom"]


def test_a_full_result_replaces_its_estimate_and_never_the_other_way(measured, catalog):
    board = load_board(measured, "digits/class:3")
    estimate = board.result(board.frame["method"].index_of("random-labels"))
    ended = finish(measured, queue.submit(measured, catalog, promotion(measured, catalog, "digits/class:3", estimate)))
    [full] = results_of(measured, ended)
    assert (full.id, full.group, full.flags) == (estimate.id, estimate.group, ())
    assert "random-labels: 10 cached, 90 to make" in queue.read_log(measured, ended.id)
    [again] = results_of(measured, finish(measured, submit(measured, catalog, "random-labels", quick=True, again=True)))
    assert (again.id, again.flags, again.details["margins"]) == (full.id, (), full.details["margins"])
    assert len(load_board(measured, "digits/class:3")) == len(board)


def test_the_sweep_command_prints_its_settings_in_rank_order(measured):
    rows = cli_json("sweep digits --method finetune --set lr=0.01,0.1 --set epochs=1 --promote 0")
    assert [(row["config"]["lr"], row["flags"]) for row in rows] == [(0.1, ["estimate"]), (0.01, ["estimate"])]


def test_a_reported_row_offers_the_same_method_here(store, catalog):
    board = load_board(store, "cifar10-df")
    draft = draft_of(catalog, board.result(board.frame["method"].index_of("Negative Gradient")))
    assert (draft.task, draft.method) == ("digits", "gradient-ascent")
