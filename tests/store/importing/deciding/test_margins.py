"""Margin arrays become results with KLoM and the arrays that the dashboard plots."""

import io

import numpy as np
import pytest

from store.db.margins import check_margins, load_split
from store.errors import StoreError
from store.importing.options import Options, Question
from store.importing.plan import make_plan
from tests.helpers import cli_json


def margins(seed, examples=60, shift=0.0):
    return (np.random.default_rng(seed).normal(size=(40, examples)) + shift).astype(np.float32)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_a_folder_of_margins_is_scored_like_the_klom_command(store, write, bring):
    for seed, (split, examples) in enumerate([("forget", 30), ("retain", 80), ("val", 50)]):
        oracle = write(npy(margins(seed, examples)), f"study/oracle/{split}.npy")
        unlearned = write(npy(margins(seed + 3, examples, shift=1)), f"study/ga_lr0.1_{split}_margins.npy")
    board = bring(unlearned.parent)
    reference, result = board.results
    assert [(each.method, each.role) for each in board.results] == [("oracles", "retrain"), ("ga_lr0.1", "method")]
    assert result.metrics["klom_val"] == cli_json(["klom", "--oracle", oracle, "--unlearned", unlearned])["p95"]
    assert reference.metrics["klom"] == result.details["floor"] < result.metrics["klom"]
    assert np.array_equal(load_split(store, result.details["margins"], "val")["margins"], np.load(unlearned))
    assert np.array_equal(load_split(store, result.details["oracle_margins"], "val")["margins"], np.load(oracle))

    for path in store.home.glob("margins/*"):
        path.write_bytes(b"damaged")
    check_margins(store, bring(unlearned.parent).results)

    write(npy(margins(9, 50)), "study/oracle/val.npy")
    again = bring(unlearned.parent)
    assert (again.changes, len(again)) == (["replaced"], 2)
    assert again.results[1].metrics["klom_val"] != result.metrics["klom_val"]


def test_arrays_over_other_examples_are_refused(write, bring):
    np.savez(file := io.BytesIO(), oracle=margins(0), unlearned=margins(1, 61), labels=np.arange(60))
    with pytest.raises(StoreError, match="cover 60 examples and the unlearned ones 61"):
        bring(write(file.getvalue(), "pair.npz"), split="forget")


def test_sides_and_splits_are_asked_for(write):
    paths = [write(npy(margins(seed)), name) for seed, name in enumerate(["a.npy", "b.npy"])]
    options = Options()
    for topic, answer in [(("array", "a.npy"), "unlearned"), (("array", "b.npy"), "oracle"), (("split", ""), "val")]:
        problem = make_plan(paths, options).items[0].problem
        assert isinstance(problem, Question) and problem.topic == topic
        options.answers[topic] = answer
    ensembles = make_plan(paths, options).items[0].margin_sets
    assert [(each.method, each.splits["val"].name) for each in ensembles] == [("oracles", "b.npy"), ("a", "a.npy")]


def test_indices_are_not_margins(write, bring):
    with pytest.raises(StoreError, match="list of indices"):
        bring(write(npy(np.arange(9)), "forget.npy"))
