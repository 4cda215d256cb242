import csv
import io
import os
import shlex

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from engine.errors import InputError
from engine.jobs import queue
from engine.scoring.files import score_files
from tests.helpers import ROOT, add_results, cli_error, cli_json, result, run_cli

CASES = ROOT / "tests" / "engine" / "scoring" / "klom_cases"


def test_a_fresh_machine_has_the_four_leaderboards():
    assert [each["id"] for each in cli_json("benchmarks")] == [
        "cifar10-df",
        "tiny-imagenet-10",
        "clip-aggregate",
        "muse",
    ]


def test_rank_gives_rows_in_table_order(store):
    rows = cli_json("rank clip-aggregate --metric avg_score --filter 'backbone=rn101 avg_score>80'")
    assert [(row["rank"], row["method"]) for row in rows] == [(1, "ICED"), (2, "CLIP-LIP"), (3, "TIFS")]
    assert {"benchmark", "group", "rank", "method", "role", "source", "config", "metrics", "flags"} <= rows[0].keys()


def test_the_table_says_what_the_source_states_and_what_it_lacks(store):
    table = run_cli("rank tiny-imagenet-10").stdout
    assert "the source states higher is better" in table and "utility not reported" in table
    assert table.index("DELETE") < table.index("Original Model")


def test_output_is_utf_8_whatever_the_locale(store):
    assert "↓" in run_cli("rank muse", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_names_stay_text(store):
    add_results(store, [result("[red]x\x1b[2J", klom=1), result("=1+1", klom=2)])
    assert "[red]x\\x1b[2J" in run_cli("rank mine").stdout
    cells = [cell for row in csv.reader(io.StringIO(run_cli("rank mine --format csv").stdout)) for cell in row]
    assert "'=1+1" in cells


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rank mues", "Did you mean muse"),
        ("rank muse --metric privleek", "Did you mean privleak"),
        ("rank muse --filter alpha>", "needs a value"),
        ("run digits --method finetun", "Did you mean finetune"),
        ("run digits --method finetune --set rl=1", "lr"),
        ("run digits --method finetune --set lr", "NAME=VALUE"),
        ("run digits --method finetune --set lr=0,1", "sweep"),
        ("run digits --method finetune --forget random:0", "empty"),
        ("run digits --method finetune --forget random:100%", "all the training data"),
        ("jobs log 9", "no job 9"),
    ],
)
def test_mistakes_get_a_short_message(store, arguments, message):
    assert message in cli_error(arguments)


def test_cuda_without_a_gpu_is_an_error(store):
    assert "No CUDA GPU" in cli_error("run digits --method finetune --device cuda", env={"CUDA_VISIBLE_DEVICES": ""})


def test_the_dashboard_asks_for_a_terminal(store):
    assert "needs a terminal" in cli_error([])


def test_klom_reads_each_kind_of_file(tmp_path):
    case = np.load(CASES / "original.npz")
    np.save(tmp_path / "oracle.npy", np.asfortranarray(case["oracle"].astype(">f4")))
    torch.save({"margins": torch.tensor(case["unlearned"])}, tmp_path / "unlearned.pt")
    save_file({"any name": torch.tensor(case["unlearned"]).contiguous()}, tmp_path / "unlearned.safetensors")
    score = cli_json("klom --oracle oracle.npy --unlearned unlearned.pt", cwd=tmp_path)
    expected = [case["expected"].mean(), *(np.percentile(case[name], 95) for name in ("expected", "expected_anchored"))]
    assert [score[name] for name in ("mean", "p95", "anchored_p95")] == pytest.approx(expected, abs=1e-4)
    assert score["flags"] == [] and score["floor_p95"] == pytest.approx(0.68, abs=0.03)
    easydub = score_files(tmp_path / "oracle.npy", tmp_path / "unlearned.safetensors", "easydub")
    assert easydub["mean"] == pytest.approx(case["expected_easydub"].mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "flags"), [("one-broken-member", ["unreliable"]), ("retrain", []), ("unequal-sizes", [])]
)
def test_klom_flags_a_flattered_score(tmp_path, name, flags):
    for side in ("oracle", "unlearned"):
        np.save(tmp_path / side, np.load(CASES / f"{name}.npz")[side])
    score = score_files(tmp_path / "oracle.npy", tmp_path / "unlearned.npy", "default")
    assert score["flags"] == flags and len(score["outlying_models"]) == len(flags)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", np.zeros((5, 8)), "7 examples and the unlearned ones 8"),
        ("a.npy", np.arange(7), "models × examples"),
        ("a.npy", np.array([[0.0] * 6 + [np.nan]]), "NaN"),
        ("a.npy", np.array([["a"]]), "Cannot read"),
        ("a.npy", np.array([Trap()]), "Cannot read"),
        ("a.npy", b"", "Cannot read"),
        ("a.pt", {"a": torch.zeros(5, 7), "b": torch.zeros(5, 7)}, "2 arrays"),
        ("a.pt", Trap(), "not loaded"),
        ("a.pt", b"", "Cannot read"),
        ("a.safetensors", b"junk", "Cannot read"),
        ("a.csv", b"1,2", "not a .npy"),
    ],
)
def test_klom_refuses_bad_arrays(tmp_path, monkeypatch, name, content, message):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / name
    np.save("oracle.npy", np.zeros((5, 7)))
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif name.endswith(".npy"):
        np.save(path, content)
    else:
        torch.save(content, path)
    with pytest.raises(InputError, match=message):
        score_files(tmp_path / "oracle.npy", path, "default")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "command",
    ["run digits --method ssd --method=scrub", "sweep digits --method ssd --forget class:1 --forget class:2"],
)
def test_an_option_with_two_values_is_refused(store, command):
    assert "but takes one value" in cli_error(command)
    assert cli_json("jobs") == []


def test_an_option_may_repeat_its_value(store):
    assert cli_json("rank muse --format json") == cli_json("rank muse")


def test_cache_shows_the_size_of_margins_and_logs(measured):
    size = sum(path.stat().st_size for path in measured.home.glob("margins/*"))
    (measured.home / "jobs/1/log").write_bytes(bytes(2_000_000))
    told = run_cli("cache").stderr
    assert f"{size / 1e6:.1f} MB of margins" in told and "2.0 MB of logs" in told
