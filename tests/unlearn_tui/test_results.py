import json
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import unlearn_tui as ut
from store.db.results import BenchmarkInfo, save_benchmark
from store.db.trash import list_trash, undo
from store.export.formats import export_view
from store.ranking.board import load_board
from store.ranking.table import Ranking, View
from tests.helpers import add_results, result, run_cli

pytestmark = pytest.mark.usefixtures("store")


def test_logging_equals_importing_the_same_table(store, tmp_path):
    names = ["Time (s)", "Retain Accuracy", "FA", "mia_auc", "forget_loss ↓", "mystery"]
    rows = {"Retrain": [9, 98, 0, 0.5, 3, 1], "Original": [0, 99, 99, 0.9, 1, 2], "ours": [2, 97, 1.5, 0.6, 2, 3]}
    lines = [["method", *names], *([method, *values] for method, values in rows.items())]
    (tmp_path / "file.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    run_cli(["import", tmp_path / "file.csv", "--benchmark", "imported"])
    for method, values in rows.items():
        ut.log("logged", method, dict(zip(names, values, strict=True)))
    assert load_board(store, "logged").metrics == load_board(store, "imported").metrics
    assert ut.table("logged").drop("id").equals(ut.table("imported").drop("id"))
    assert set(ut.table("logged")["role"]) == {"retrain", "original", "method"}


def test_numpy_and_torch_scalars_and_nested_configs(store):
    @dataclass
    class Optimiser:
        lr: object
        betas: tuple = (0.9, 0.99)

    metrics = {"acc_forget": torch.tensor([0.1], requires_grad=True) * 1, "acc_val": np.float32(93.2), "cost": None}
    config = Namespace(
        optimiser=Optimiser(np.float32(0.1)), epochs=torch.tensor(3), out=Path("a"), amp=np.True_, x=None
    )
    ut.log("mine", "ours", metrics, config)
    [saved] = load_board(store, "mine").all_results()
    assert saved.metrics == {"acc_forget": 0.1, "acc_val": 93.2}
    assert saved.config == {"optimiser.lr": 0.1, "optimiser.betas": "[0.9, 0.99]", "epochs": 3, "out": "a", "amp": True}


def test_logging_a_setting_twice_loses_nothing(store):
    first = ut.log("mine", "ours", {"acc_forget": 2}, {"lr": 0.1, "seed": 1})
    assert ut.log("MINE", "ours", {"FA": 2.0}, {"seed": 1, "lr": 0.1}) == first
    ut.log("mine", "ours", {"acc_forget": 3}, {"lr": 0.1, "seed": 1})
    ut.log("mine", "ours", {"acc_forget": 4}, {"lr": 0.1, "seed": 2})
    assert ut.table("mine")["acc_forget"].to_list() == [2, 3, 4]
    ut.log("mine", "ours", {"acc_forget": 5}, {"lr": 0.1, "seed": 1}, replace=True)
    assert ut.table("mine")["acc_forget"].to_list() == [4, 5]
    undo(store, list_trash(store)[0].deleted)
    assert ut.table("mine")["acc_forget"].to_list() == [2, 3, 4, 5]


def test_a_whole_number_is_one_setting_as_an_int_or_a_float():
    ut.log("mine", "ours", {"acc_val": 80}, {"wd": 0})
    ut.log("mine", "ours", {"acc_val": 81}, {"wd": 0.0}, replace=True)
    assert ut.table("mine")["acc_val"].to_list() == [81]


def test_a_benchmark_answers_to_its_title(store):
    with store.write() as connection:
        save_benchmark(connection, BenchmarkInfo("digits/class:3", "digits class:3", "measured", ""), [])
    ut.log("digits class:3", "ours", {"acc_val": 80})
    assert ut.table("digits/class:3")["method"].to_list() == ut.table("digits class:3")["method"].to_list() == ["ours"]


def test_scales_and_directions():
    with pytest.warns(UserWarning, match='scale="fraction"'):
        ut.log("doubtful", "a", {"acc_val": 0.9})
    ut.log("mine", "a", {"acc_val": 0.57, "score": 1}, scale="fraction")
    ut.log("mine", "b", {"acc_val (%)": 60, "score": 2}, scale="fraction")
    assert ut.table("mine")["acc_val"].to_list() == [60, 57]
    assert ut.table("mine", "score")["rank"].to_list() == [None, None]
    ut.log("mine", "c", {"score": 4}, directions={"score": 2.2})
    ut.log("mine", "d", {"score ↓": 0})
    assert ut.table("mine", "score")["method"].to_list() == ["b", "a", "c", "d"]


def test_a_result_of_nothing_but_nan_is_kept_as_diverged():
    ut.log("mine", "broken", {"acc_forget": float("nan")})
    assert ut.table("mine").select("rank", "acc_forget", "flags").rows() == [(None, None, ["diverged"])]
    ut.log("mine", "partly", {"acc_forget": 3, "acc_val": float("inf")})
    assert ut.table("mine").select("rank", "acc_val", "flags").row(0) == (1, None, [])


def test_a_published_benchmark_keeps_its_rows_and_headline(store):
    before = ut.table("muse")
    ut.log("muse", "ours", {"klom": 1, "verbmem_forget": 3})
    assert ut.table("muse", filter="source:reported").drop("klom").equals(before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"benchmark": " "}, "benchmark's name"),
        ({"method": None}, "method's name"),
        ({"metrics": {}}, "at least one number"),
        ({"metrics": {"acc": "93"}}, "must be one number, not '93'"),
        ({"metrics": {"acc": torch.ones(3)}}, r"shape \(3,\)"),
        ({"metrics": {"FA": 1, "acc_forget": 2}}, "both acc_forget"),
        ({"metrics": {"acc_val": 90}, "scale": "fraction"}, "90, on a scale of 0 to 1"),
        ({"metrics": {"acc_val": 900}}, "900, on a scale of 0 to 100"),
        ({"config": [1]}, "config must be a dictionary"),
        ({"config": {"a.b": 1, "a": {"b": 2}}}, "twice"),
        ({"role": "oracle"}, "Unknown role"),
        ({"directions": {"acc_forget": "up"}}, "higher, lower"),
        ({"directions": {"acc_forgot": "lower"}}, "Did you mean acc_forget"),
    ],
)
def test_log_refuses(arguments, cause):
    with pytest.raises(ut.UnlearnError, match=cause):
        ut.log(**{"benchmark": "mine", "method": "ours", "metrics": {"acc_forget": 2}} | arguments)
    with pytest.raises(ut.UnlearnError, match="Unknown benchmark"):
        ut.table("mine")


def test_the_table_has_typed_settings_whatever_the_filter(store):
    shared = {"amp": True, "tag": "007", "rank": 8, "acc_val": "last"}
    results = [
        result("a", {"lr": 1, "seed": 1} | shared, acc_forget=4, acc_val=90),
        result("a", {"lr": 1, "seed": 2} | shared, acc_forget=2, acc_val=90),
        result("b", {"lr": 0.5, "tag": 7}, acc_forget=0, acc_val=9),
    ]
    add_results(store, results)
    types = {"lr": pl.Float64, "seed": pl.Int64, "amp": pl.Boolean, "tag": pl.String, "config.rank": pl.Int64}
    for query, rows in [("", 3), ("method:a", 2), ("method:none", 0)]:
        frame = ut.table("mine", filter=query)
        assert len(frame) == rows and list(frame.schema.items())[2:7] == list(types.items())
    folded = ut.table("mine", fold_seeds=True).select("rank", "seed", "seeds", "acc_forget", "config.acc_val", "flags")
    assert folded.rows() == [(1, None, 2, 3, "last", []), (None, None, 1, 0, None, ["collapsed"])]


@pytest.mark.parametrize("benchmark", ["cifar10-df", "tiny-imagenet-10", "clip-aggregate", "muse"])
def test_the_table_is_that_of_rank(store, benchmark):
    expected = json.loads(export_view(Ranking(load_board(store, benchmark), View()), "json"))
    for found, row in zip(ut.table(benchmark).to_dicts(), expected, strict=True):
        fields = {name: row[name] for name in ("rank", "method", "flags", "group", "id")}
        assert found.items() >= (fields | row["metrics"]).items()
