import shlex

import pytest

from engine.jobs import queue
from tests.helpers import cli_error, cli_json, run_cli


def test_methods_lists_fidelity_and_options(store):
    methods = {each["name"]: each for each in cli_json("methods") if each["family"] == "classifier"}
    assert {"do-nothing", "retrain", "finetune", "gradient-ascent", "random-labels"} <= methods.keys()
    assert methods["random-labels"]["fidelity"] == "reconstruction"
    assert "lr" in [option["name"] for option in methods["finetune"]["options"]]


def test_a_run_trains_no_reference_again_and_its_command_reproduces_it(measured):
    row = cli_json("run digits --method gradient-ascent --set lr=0.02 --seed 5")
    assert (row["benchmark"], row["source"], row["models"], row["seed"], row["flags"]) == (
        "digits/class:3",
        "measured",
        100,
        5,
        [],
    )
    assert row["rank"] and row["hardware"] and row["unlearn_tui"] and row["fidelity"] == "reference"
    assert row["floor"] == pytest.approx(0.68, abs=0.03)
    assert row["intervals"]["klom"][0] < row["metrics"]["klom"] < row["intervals"]["klom"][1]
    log = queue.read_log(measured, 6)
    assert "originals: 100 cached, 0 to make" in log and "oracles: 100 cached, 0 to make" in log
    again = cli_json([*shlex.split(row["command"])[1:], "--again"])
    assert (again["id"], again["margins"]) == (row["id"], row["margins"])
    assert again["metrics"]["seconds"] != row["metrics"]["seconds"]


def test_a_diverged_run_is_recorded_and_never_ranked(measured):
    [row] = cli_json("rank digits/class:3 --metric cost --filter diverged")
    assert (row["method"], row["rank"], row["flags"]) == ("gradient-ascent", None, ["diverged"])


def test_few_models_are_called_noise_and_ranked_apart(measured, tmp_path):
    (tmp_path / "mine.txt").write_text("5\n6\n7\n")
    done = run_cli("run digits --method do-nothing --models 5 --forget mine.txt", cwd=tmp_path)
    assert "mostly noise" in done.stderr and "5 models" in done.stdout and "digits mine.txt" in done.stdout


def test_cuda_without_a_gpu_is_an_error(store):
    assert "No CUDA GPU" in cli_error("run digits --method finetune --device cuda", env={"CUDA_VISIBLE_DEVICES": ""})
