"""Real runners, killed and hung up on."""

import os
import pty
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest

from engine.config.request import make_request
from engine.jobs import queue
from engine.jobs.folder import JobFolder, is_held
from store.db.margins import load_split
from store.ranking.board import load_board
from tests.helpers import cli_command, cli_json, run_cli, runner_pids, wait_until
from tests.jobs import finish, job, results_of, running, submit

KILLS = int(os.environ.get("UNLEARN_TUI_TEST_KILLS", "4"))


def default_signals():
    """Under nohup, or in a script's background, the tests inherit these as ignored."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


def margins_of(store, result):
    return np.hstack([load_split(store, result.details["margins"], split)["margins"] for split in ("forget", "val")])


def test_a_hang_up_of_the_launching_terminal_loses_nothing(measured):
    terminal, attached = pty.openpty()
    command = cli_command("run digits --method finetune --set epochs=40 --set lr=0.05")
    command["args"] = ["setsid", "--ctty", "--wait", *command["args"]]
    command["preexec_fn"] = default_signals
    with subprocess.Popen(**command, stdin=attached, stdout=attached, stderr=attached) as launcher:
        os.close(attached)
        job_id = wait_until(lambda: [each.job.id for each in queue.Watcher(measured, 0).poll() if each.progress])[0]
        os.close(terminal)
    assert launcher.returncode == -signal.SIGHUP
    [result] = results_of(measured, finish(measured, job_id))
    assert result.config["epochs"] == 40


def test_a_killed_job_resumes_from_its_last_group_with_the_same_result(measured, catalog):
    settings = {"options": {"lr": 0.05, "epochs": 15}, "group_size": 10}
    job_id = submit(measured, catalog, **settings)
    behind = submit(measured, catalog, options={"lr": 0.07, "epochs": 1}, quick=True)
    os.kill(running(measured, job_id, "finetune", 0.3).pid, signal.SIGKILL)
    # Nobody tends the queue here: the runner's supervisor must.
    wait_until(lambda: job(measured, behind).state == "done")
    assert job(measured, job_id).state == "interrupted" and "killed by SIGKILL" in job(measured, job_id).error

    run_cli(f"jobs retry {job_id}")
    [resumed] = results_of(measured, finish(measured, job_id))
    cached = [line for line in JobFolder(measured, job_id).read_log().splitlines() if "finetune: " in line]
    assert int(cached[-1].split()[2]) >= 20
    [unbroken] = results_of(measured, finish(measured, submit(measured, catalog, again=True, **settings)))
    assert (
        unbroken.details["created"] >= resumed.details["created"]
        and unbroken.metrics["seconds"] != resumed.metrics["seconds"]
    )
    assert np.array_equal(margins_of(measured, resumed), margins_of(measured, unbroken))


def test_kills_at_random_moments_lose_duplicate_and_tear_nothing(measured, catalog):
    moments, before = random.Random(0), len(load_board(measured, "digits/class:3"))
    jobs = []

    def retry_interrupted():
        for status in queue.Watcher(measured, 1000).poll():
            if status.job.state == "interrupted":
                queue.retry(measured, status.job.id)

    for kill in range(KILLS):
        jobs += [
            submit(measured, catalog, options={"lr": 0.01, "epochs": 1}, seed=2 * kill + quick, quick=quick)
            for quick in (False, True)
        ]
        retry_interrupted()
        wait_until(lambda: any(status.progress for status in queue.Watcher(measured, 0).poll()))
        time.sleep(moments.uniform(0, 0.8))
        for pid in runner_pids(measured.home)[moments.randrange(2) :]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    wait_until(lambda: retry_interrupted() or all(job(measured, each).state == "done" for each in jobs), 60 + 2 * KILLS)

    board = load_board(measured, "digits/class:3")
    assert len(board) == board.frame["id"].n_unique() == before + len(jobs)
    for job_id in jobs:
        [result] = results_of(measured, job(measured, job_id))
        assert np.isfinite(margins_of(measured, result)).all()
    wait_until(
        lambda: not any(is_held(lock) for lock in measured.home.rglob("*lock") if lock.parent.name != "runners"), 10
    )


def test_cancelling_a_running_and_a_queued_job(measured, catalog):
    long, waiting = (submit(measured, catalog, options={"epochs": epochs}) for epochs in (5000, 4000))
    pid = running(measured, long, "finetune").pid
    assert [(each["state"], each.get("pid")) for each in cli_json("jobs")[-2:]] == [("running", pid), ("queued", None)]
    assert cli_json(f"jobs cancel {waiting}")["state"] == cli_json(f"jobs cancel {long}")["state"] == "cancelled"
    assert pid in runner_pids(measured.home)


def test_ctrl_c_cancels(measured):
    with subprocess.Popen(
        **cli_command("run digits --method finetune --set epochs=5000"),
        stderr=subprocess.PIPE,
        preexec_fn=default_signals,
    ) as run:
        while b"finetune" not in run.stderr.readline():
            assert run.poll() is None
        run.send_signal(signal.SIGINT)
        assert b"Traceback" not in run.stderr.read()
    assert run.returncode == 130
    wait_until(lambda: job(measured, 6).state == "cancelled")


def test_a_warm_runner_serves_the_next_job_and_then_exits(measured, catalog, monkeypatch, tmp_path):
    monkeypatch.setenv("UNLEARN_TUI_WARM_SECONDS", "3")
    finish(measured, submit(measured, catalog, seed=1, quick=True))
    warm = runner_pids(measured.home)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    finish(measured, submit(measured, catalog, seed=2, quick=True))
    assert set(runner_pids(measured.home)) <= set(warm)
    assert str(tmp_path / "elsewhere") in [os.path.realpath(f"/proc/{pid}/cwd") for pid in warm]
    wait_until(lambda: not runner_pids(measured.home), 30)


def test_a_warm_runner_lets_its_store_be_deleted(measured, catalog):
    finish(measured, submit(measured, catalog, seed=1, quick=True))
    time.sleep(1)
    shutil.rmtree(measured.home)
    wait_until(lambda: not runner_pids(measured.home), 30)
    assert not measured.home.exists()


def test_two_stores_that_share_a_cache_train_their_oracles_once(store, catalog, tmp_path, monkeypatch):
    from store.db.database import Store
    from tests.helpers import stop_runners

    monkeypatch.setenv("UNLEARN_TUI_CACHE", str(tmp_path / "shared"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    stores, request = [store, Store(tmp_path / "other")], make_request(catalog, "digits", "do-nothing", models=30)
    try:
        ids = [queue.submit(each, catalog, request) for each in stores]
        logs = [queue.read_log(each, finish(each, job_id).id) for each, job_id in zip(stores, ids, strict=True)]
    finally:
        stop_runners(stores[1].home)
    for spec in ("originals", "oracles"):
        assert sorted(f"{spec}: 0 cached, 30 to make" in log for log in logs) == [False, True]


@pytest.mark.parametrize("action", [queue.cancel, queue.retry])
def test_a_finished_job_is_neither_cancelled_nor_retried(measured, action):
    from engine.errors import InputError

    with pytest.raises(InputError, match="is done"):
        action(measured, 1)
