"""One store and one runner serve all of these."""

import importlib
import pickle
import shutil
import signal
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import unlearn_tui as ut
from store.db.database import Store
from store.db.jobs import read_job, read_jobs
from tests.helpers import stop_runners, wait_until


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory, new_home):
    home = shutil.copytree(new_home, tmp_path_factory.mktemp("python") / "home")
    yield home
    stop_runners(home)


@pytest.fixture
def run(shared_home, monkeypatch):
    monkeypatch.setenv("UNLEARN_TUI_HOME", str(shared_home))

    def run(method, **keywords):
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)  # Another environment would get another runner.
        return ut.run("digits", method, **{"forget": "class:3", "models": 2} | keywords)

    return run


def test_a_built_in_method_gives_its_row(run, capsys):
    row = run("finetune", lr=np.float64(0.25), epochs=torch.tensor(1), seed=3, device=torch.device("cpu"))
    assert (row["method"], row["rank"], row["source"], row["models"]) == ("finetune", 1, "measured", 2)
    assert row["config"].items() >= {"lr": 0.25, "epochs": 1, "seed": 3}.items()
    assert ut.table(row["benchmark"], filter="method:finetune")["klom"].to_list() == [row["metrics"]["klom"]]
    printed = capsys.readouterr()
    assert ": starting" in printed.err and not printed.out


def test_functions_run_in_another_process_as_method_and_model(run, tmp_path):
    mark = tmp_path / "pid"

    def bias(model, forget_loader, retain_loader, towards, strength=1.0):
        import os

        mark.write_text(f"{os.getpid()} {type(model).__name__}")
        model.layer.bias.data[towards] += strength

    class Tiny(torch.nn.Module):
        def __init__(self, num_classes):
            super().__init__()
            self.layer = torch.nn.Linear(64, num_classes)

        def forward(self, inputs):
            return self.layer(inputs.flatten(1))

    row = run(partial(bias, towards=3), model=Tiny, train_epochs=1, strength=90)
    assert (row["method"], row["metrics"]["acc_forget"], row["metrics"]["acc_retain"]) == ("bias", 100, 0)
    pid, model = mark.read_text().split()
    assert model == "Tiny" and not Path("/proc", pid).exists()


def test_a_failed_job_raises_with_its_log(run):
    def nested(model, forget_loader, retain_loader):
        print("on the way")
        ut.run("digits", "finetune")

    with pytest.raises(ut.JobError, match="A job cannot call run") as caught:
        run(nested)
    error = pickle.loads(pickle.dumps(caught.value))
    assert "on the way" in error.__notes__[0] and f"jobs log {error.job_id}" in str(error)


def test_an_interrupt_cancels_the_job(run, tmp_path, shared_home, request):
    # The suite may have been started with the signal ignored.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    mark, store = tmp_path / "started", Store(shared_home)

    def slow(model, forget_loader, retain_loader):
        mark.touch()
        time.sleep(60)

    def interrupt():
        wait_until(mark.exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def has_ended():
        with store.read() as connection:
            return not any(job.is_active for job in read_jobs(connection))

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run(slow)
    wait_until(has_ended)
    with store.read() as connection:
        [(last,)] = connection.execute("SELECT max(id) FROM jobs").fetchall()
        assert read_job(connection, last).state == "cancelled"


@pytest.mark.parametrize(
    ("method", "keywords", "cause"),
    [
        ("finetun", {}, "Did you mean finetune"),
        ("finetune", {"rl": 1}, "Unknown finetune option"),
        ("finetune", {"lr": "0.1,0.2"}, "one value for each option"),
        ("finetune", {"lr": print}, "functools.partial"),
        ("finetune", {"lr": 1, "options": {"lr": 2}}, "both as a keyword"),
        ("finetune", {"forget": [1, 2]}, "a file of indices"),
        ("missing.py:method", {}, "There is no file"),
        (3, {}, "a name, a path or a function"),
        (lambda model, forget, retain, models=1: None, {}, "also an option of unnamed"),
    ],
)
def test_bad_input_is_refused_before_it_is_queued(run, method, keywords, cause):
    with pytest.raises(ut.UnlearnError, match=cause) as caught:
        run(method, **keywords)
    assert not isinstance(caught.value, ut.JobError)


SETTINGS = """
LR = 0.1
RATES = {"head": 1}
CALLS = 0
SEEN = [0]
SEEN.append(1)

class Defaults:
    epochs: int = 2

def method(model, forget_loader, retain_loader):
    global CALLS
    CALLS += 1
"""


@pytest.fixture
def settings(tmp_path, monkeypatch):
    (tmp_path / "my_settings.py").write_text(SETTINGS)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("my_settings")
    del sys.modules["my_settings"]


@pytest.mark.parametrize("change", ["LR = 0.5", "RATES['head'] = 2", "Defaults.epochs = 3"])
def test_a_constant_that_was_changed_in_memory_is_refused(run, settings, change):
    exec(change, vars(settings))
    for method in (settings.method, lambda model, forget, retain: settings.method(model, forget, retain)):
        with pytest.raises(ut.UnlearnError, match=r"my_settings\.\S+ is .* here, but a job would read"):
            run(method)


def test_what_a_module_changes_by_itself_is_no_constant(run, settings):
    settings.method(None, None, None)
    assert run(settings.method)["method"] == "method"
