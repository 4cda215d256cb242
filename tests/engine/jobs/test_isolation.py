"""Whatever a user's code does, it changes no later job. These use real runners."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from engine.jobs import queue
from store.db.database import Store
from tests.engine.classifier.kit import run_here, write
from tests.helpers import ROOT, wait_until
from tests.jobs import finish, results_of, running, submit

METHODS = ROOT / "tests/engine/user_code/methods.py"
SMALL = {"models": 4, "train_epochs": 3}
CARELESS = """
import torch
torch.autocast("cpu", torch.bfloat16).__enter__()
torch.nn.modules.module.register_module_forward_hook(lambda _, __, output: output * 0.9)
def method(model, forget, retain): pass
def net(): return torch.nn.Linear(64, 10)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", {"careless.py": CARELESS}))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def runner_of(store, job_id):
    return queue.JobFolder(store, job_id).progress().pid


def test_later_jobs_equal_those_of_a_clean_store(store, catalog, tmp_path):
    names = ["leaves_autocast_on", "leaves_a_hook", "closes_stdout", "patches_torch"]
    jobs = [submit(store, catalog, "careless.py:method", **SMALL)]
    jobs += [submit(store, catalog, f"{METHODS}:{name}", **SMALL) for name in names]
    jobs.append(submit(store, catalog, "careless.py:method", model="careless.py:net", **SMALL))
    jobs += [submit(store, catalog, "gradient-ascent", forget=forget, **SMALL) for forget in ("class:3", "class:5")]
    ended = [finish(store, each) for each in jobs]
    assert len({runner_of(store, each) for each in jobs}) == 1
    for job, forget in zip(ended[-2:], ("class:3", "class:5"), strict=True):
        [after] = results_of(store, job)
        _, clean = run_here(Store(tmp_path / "clean"), "digits", "gradient-ascent", forget, **SMALL)
        assert after.metrics["klom"] == pytest.approx(clean.metrics["klom"], abs=1e-3)
        assert after.metrics["acc_val"] == clean.metrics["acc_val"]
        if os.environ.get("OMP_NUM_THREADS") == "1":
            assert all(after.details[key] == clean.details[key] for key in ("margins", "oracle_margins"))


@pytest.mark.parametrize("role", ["method", "model"])
def test_cancel_ends_code_that_holds_the_interpreter_and_all_that_it_started(store, catalog, role):
    code = f"{METHODS.read_text()}\ndef net(): holds_the_interpreter(0, 0, 0)"
    write(Path(), {"stuck.py": code})
    own = {"method": "stuck.py:holds_the_interpreter"} if role == "method" else {"model": "stuck.py:net"}
    stuck, behind = submit(store, catalog, **own | SMALL), submit(store, catalog, **SMALL)
    wait_until(Path("pids").exists)
    queue.cancel(store, stuck)
    finish(store, stuck, "cancelled")
    assert all(is_gone(int(pid)) for pid in Path("pids").read_text().split())
    finish(store, behind)
    assert runner_of(store, stuck) == runner_of(store, behind)


def test_a_users_processes_end_with_a_killed_runner(store, catalog):
    job_id = submit(store, catalog, f"{METHODS}:holds_the_interpreter", **SMALL)
    wait_until(Path("pids").exists)
    os.kill(running(store, job_id, "holds-the-interpreter").pid, signal.SIGTERM)
    assert "was killed by SIGTERM" in finish(store, job_id, "interrupted").error
    wait_until(lambda: all(is_gone(int(pid)) for pid in Path("pids").read_text().split()), 10)


def test_a_crash_is_named_and_harms_only_its_job(store, catalog):
    crashes, exits, fine = (
        submit(store, catalog, f"{METHODS}:{name}", **SMALL) for name in ("crashes", "exits", "nothing")
    )
    assert "was killed by SIGSEGV" in finish(store, crashes, "failed").error
    assert "ended with status 3" in finish(store, exits, "failed").error
    assert results_of(store, finish(store, fine))[0].metrics["acc_val"] > 80


def test_threads_and_loader_workers_work_after_the_runner_has_computed(store, catalog, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    code = """
import torch, sklearn.svm
log = open("unflushed", "w")
def f(model, forget, retain):
    torch.rand(2000, 2000).exp().sum()
    print(torch.get_num_threads(), len(list(torch.utils.data.DataLoader(forget.dataset, 100, num_workers=1))), file=log)
"""
    write(Path(), {"mine.py": code})
    finish(store, submit(store, catalog, **SMALL))
    finish(store, submit(store, catalog, "mine.py:f", **SMALL))
    assert Path("unflushed").read_text() == "2 2\n" * 4
