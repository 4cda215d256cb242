import re
from collections import Counter

import pytest

from store.db.benchmarks import list_benchmarks
from store.metrics import Direction
from store.ranking.board import load_board
from store.ranking.table import Ranking, View


def ranking(store, benchmark, **view):
    return Ranking(load_board(store, benchmark), View(**view))


def winners(rows):
    return [(row.result.group, row.result.method) for row in rows if row.rank == 1]


def test_all_158_values_ship_with_their_papers(store):
    rows = {each.id: list(ranking(store, each.id)) for each in list_benchmarks(store)}
    counts = {name: sum(len(row.result.metrics) for row in board) for name, board in rows.items()}
    assert counts == {"cifar10-df": 14, "tiny-imagenet-10": 4, "clip-aggregate": 16, "muse": 124}
    everything = [row for board in rows.values() for row in board]
    assert all("arXiv" in row.result.details["paper"] and row.result.source == "reported" for row in everything)
    references = {row.result.method for row in everything if row.result.role != "method"}
    assert references == {"Original Model", "Origin", "Full", "Retrain", "Retrain Model", "Retain", "GT"}
    assert not any(row.rank for row in everything if row.result.role != "method")


def test_forget_accuracy_is_ranked_the_right_way_and_the_stated_way_on_request(store):
    right, stated = (ranking(store, "tiny-imagenet-10", as_stated=each) for each in (False, True))
    assert [row.result.method for row in right if row.rank] == ["DELETE", "Spotter"]
    assert [row.result.method for row in stated] == ["Original Model", "Spotter", "DELETE", "Retrain Model"]
    assert (right.metric.direction, right.metric.stated) == (Direction.RETRAIN, Direction.HIGHER)


def test_cifar_is_two_inferred_groups(store):
    rows = list(ranking(store, "cifar10-df"))
    assert all("inferred" in row.result.group for row in rows)
    finetune = {
        row.result.config["split"]: (row.rank, row.result.metrics["acc_forget"])
        for row in rows
        if row.result.method == "Finetune"
    }
    assert finetune == {"train": (1, 0.22), "test": (1, 0.1)}


def test_clip_is_ranked_by_backbone(store):
    assert winners(ranking(store, "clip-aggregate")) == [("RN50", "ICED"), ("RN101", "ICED")]


def test_muse_papers_are_ranked_apart_and_collapsed_models_cannot_win(store):
    rows = ranking(store, "muse", metric="verbmem_forget")
    assert [method for _, method in winners(rows)] == ["MOX", "MOX", "TV"]
    collapsed = [row.result.method for row in rows if row.unranked_because == "collapsed"]
    assert collapsed == ["GA", "NPO", "PO", "GAD", "GD", "GA"]
    assert [method for _, method in winners(ranking(store, "muse", metric="usr"))] == ["R2F"]
    best = next(row for row in ranking(store, "muse", metric="privleak") if row.rank)
    assert best.result.metrics["privleak"] == -18.4


def test_inferred_columns_are_marked_with_their_own_scale(store):
    board = load_board(store, "muse")
    assert board.metric_in("arXiv 2602.06441", "verbmem_forget").heading == "VerbMem Df ↓ 0–100"
    assert board.metric_in("arXiv 2601.22030", "verbmem_forget").heading == "VerbMem Df* ↓ 0–1"


@pytest.mark.parametrize("benchmark", ["cifar10-df", "tiny-imagenet-10", "clip-aggregate"])
def test_figures_match_the_leaderboard_pages(store, samples, benchmark):
    page = (samples / "leaderboards" / f"{benchmark}.md").read_text()
    listed = {
        (id_, name, float(value)) for name, value, id_ in re.findall(r"### (.+)\n\n.*: (.+)\. Result ID: (\w+)", page)
    }
    assert {
        (row.result.id, row.result.method, *row.result.metrics.values()) for row in ranking(store, benchmark)
    } == listed


def test_figures_match_the_muse_page(store, samples):
    lines = (samples / "leaderboards" / "muse.txt").read_text().splitlines()[5:]
    listed = Counter(tuple(float(cell) for cell in line.split("|")[2:] if cell.strip(" —")) for line in lines)
    assert Counter(tuple(row.result.metrics.values()) for row in ranking(store, "muse")) == listed
