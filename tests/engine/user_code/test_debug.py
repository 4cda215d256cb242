"""`run --debug` runs one model in the user's terminal, and records nothing."""

import pytest
import torch

from engine.config.request import make_request
from engine.errors import InputError
from engine.jobs import debugger
from store.db.jobs import read_jobs
from tests.engine.classifier.kit import CATALOG, CPU, run_here, write
from tests.terminal import Terminal

SMALL = {"models": 2, "train_epochs": 3}
CODE = """
import torch
def helper(model):
    return model(torch.zeros(1, 3))

def zero(model, forget, retain, then="", stops=False):
    if stops:
        breakpoint()
    if then == "fail":
        helper(model)
    for weight in model.parameters():
        weight.data.zero_()
"""
SPOILS_TRAINING = "import torch\ntorch.Tensor.backward = None\ndef same(model, forget, retain): pass"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", {"mine.py": CODE, "spoils.py": SPOILS_TRAINING}))
    for name in ("cuda", "backward"):  # So that they are put back after a method has run in this process.
        monkeypatch.setattr(torch.Tensor, name, getattr(torch.Tensor, name))


def debugged(store, method, **options):
    request = make_request(CATALOG, "digits", method, options=options, **SMALL)
    return debugger._answer(request, store.home / "cache", CPU)


def test_pdb_shows_the_users_source_and_then_the_figures_follow(store):
    with Terminal("run digits --models 2 --train-epochs 3 --method mine.py:zero --set stops=true --debug") as terminal:
        terminal.sees('-> if then == "fail":', "(Pdb)")
        terminal.send("p len(forget.dataset) > 0\nc\n")
        terminal.sees("True", "probability  forget", "Nothing was recorded")
        assert terminal.process.wait(30) == 0
    with store.read() as connection:
        assert not read_jobs(connection)
    assert [path.name for path in store.home.glob("cache/ensembles/digits/*")] == ["originals"]


def test_the_figures_are_those_of_one_model_before_and_after(store):
    figures = {(each["figure"], each["split"]): each for each in debugged(store, "mine.py:zero")["figures"]}
    assert figures["probability", "val"]["after"] == 10 and figures["margin", "forget"]["after"] == -2.2
    assert figures["accuracy", "retain"]["before"] > 80


def test_the_original_is_made_before_the_users_file_runs(store):
    assert all(each["before"] == each["after"] for each in debugged(store, "spoils.py:same")["figures"])


def test_a_traceback_starts_in_the_users_file(store, capfd):
    assert debugged(store, "mine.py:zero", then="fail") == {"status": 1}
    lines = capfd.readouterr().err.partition("Traceback (most recent call last):\n")[2].splitlines()
    assert lines[0].endswith('mine.py", line 10, in zero') and lines[-1].startswith("RuntimeError")


def test_a_breakpoint_in_a_job_names_the_flag(store):
    with pytest.raises(InputError, match=r"mine\.py, line 8 calls breakpoint\(\).*--debug"):
        run_here(store, "digits", "mine.py:zero", options={"stops": "true"}, **SMALL)
