"""A job that fails names its cause and harms nothing else."""

import shutil
import subprocess

import pytest

from engine.jobs import queue
from store.ranking.board import load_board
from tests.helpers import ROOT, cli_command, cli_error, cli_json, run_cli, stop_runners, wait_until
from tests.jobs import finish, results_of, submit

MOODY = '''
import os, time
from typing import Literal

from engine.classifier.run import ClassifierRun
from engine.methods import method


@method("stand-in")
def moody(run: ClassifierRun, mood: Literal["fine", "cross", "stuck"] = "fine") -> None:
    """For tests."""
    print("sees", os.environ.get("CUDA_VISIBLE_DEVICES"), "in", os.getcwd())
    if mood == "cross":
        raise ValueError("not today")
    if mood == "stuck":
        time.sleep(600)
'''


@pytest.fixture
def copy(tmp_path):
    """The environment for a copy of the product with one more method, which is one more file."""
    for package in ("tui", "engine", "store"):
        shutil.copytree(ROOT / package, tmp_path / "copy" / package)
    (tmp_path / "copy/engine/methods/classifier/moody.py").write_text(MOODY)
    return {"PYTHONPATH": str(tmp_path / "copy")}


def test_a_method_that_raises_or_hangs_stops_only_its_own_job(measured, copy, tmp_path):
    def launch(mood, visible):
        arguments = f"run digits --method moody --set mood={mood} --quick --detach --device cpu"
        return cli_json(arguments, env=copy | {"CUDA_VISIBLE_DEVICES": visible}, cwd=tmp_path)["id"]

    cross, stuck, fine = launch("cross", "1"), launch("stuck", "1"), launch("fine", "2,3")
    assert finish(measured, cross, "failed").error == "ValueError: not today"
    assert "Traceback" in run_cli(f"jobs log {cross}").stdout
    wait_until(lambda: "sees 1" in queue.read_log(measured, stuck))
    queue.cancel(measured, stuck)
    finish(measured, stuck, "cancelled")
    assert results_of(measured, finish(measured, fine))[0].details["fidelity"] == "stand-in"
    assert f"sees 2,3 in {tmp_path}" in queue.read_log(measured, fine)


def test_a_runner_that_cannot_start_fails_its_job_and_is_not_started_for_ever(store, copy, tmp_path):
    (tmp_path / "copy/engine/jobs/runner/loop.py").write_text("raise ImportError('libcudnn is missing')")
    assert "libcudnn is missing" in cli_error("run digits --method finetune", env=copy)


def test_damaged_cache_files_are_made_again(measured, catalog):
    [intact] = results_of(measured, finish(measured, submit(measured, catalog, seed=1, quick=True)))
    stop_runners(measured.home)
    files = sorted(measured.home.glob("cache/ensembles/digits/or*/*/*.safetensors"))
    for number, path in enumerate(files):
        content = bytearray(path.read_bytes())
        content[-99] ^= 1
        path.write_bytes(content[: 500 if number % 2 else None])
    job_id = submit(measured, catalog, seed=1, quick=True, again=True)
    [rebuilt] = results_of(measured, finish(measured, job_id))
    assert queue.read_log(measured, job_id).count("is damaged") == len(files) >= 4
    assert rebuilt.metrics["klom"] == intact.metrics["klom"]


@pytest.mark.parametrize("megabytes", [3, 5, 11])
def test_a_full_disk_fails_the_job_and_keeps_the_results(store, tmp_path, megabytes):
    """On a small file system of its own, in a mount namespace that ends with the test."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    command = cli_command([], {"UNLEARN_TUI_HOME": str(tmp_path / "small"), "UNLEARN_TUI_WARM_SECONDS": "0.5"})
    script = """
        size=$1; source=$2; shift 2
        mkdir "$UNLEARN_TUI_HOME" && mount -t tmpfs -o "size=${size}k" tmpfs "$UNLEARN_TUI_HOME" || exit
        cp -r "$source"/. "$UNLEARN_TUI_HOME"
        "$@" run digits --method do-nothing; "$@" jobs; "$@" benchmarks
    """
    size = store.path.stat().st_size // 1024 + megabytes * 1024
    command["args"] = ["unshare", "-rm", "sh", "-c", script, "sh", str(size), str(store.home), *command["args"]]
    done = subprocess.run(**command, capture_output=True, text=True, timeout=120)
    stop_runners(tmp_path / "small")
    assert "failed" in done.stdout and " space" in done.stdout and "muse" in done.stdout, done.stderr
    assert "Traceback" not in done.stderr


def test_pruning_frees_the_cache_and_keeps_results_and_other_files(measured):
    (stranger := measured.home / "cache" / "ensembles" / "notes.txt").write_text("mine")
    before, margins = cli_json("rank digits/class:3"), sorted(measured.home.glob("margins/*"))
    assert {each["kind"] for each in cli_json("cache")} == {"originals", "oracles", "runs"}
    assert cli_json("cache prune --unused-days 1") == []
    assert sum(each["bytes"] for each in cli_json("cache prune")) > 5e6
    assert cli_json("cache") == [] and stranger.exists()
    assert cli_json("rank digits/class:3") == before and sorted(measured.home.glob("margins/*")) == margins


def test_it_works_beside_an_engine_py_of_the_users(measured, tmp_path):
    for name in ("engine", "store"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    row = cli_json(
        "run digits --method finetune --seed 3 --quick", cwd=tmp_path, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    )
    assert load_board(measured, "digits/class:3").position(row["id"]) is not None
