"""Helpers on one machine. They are real processes, on the CPU unless the test is marked for GPUs."""

import os
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from engine.config.request import make_request
from engine.jobs import dispatch, queue
from engine.jobs.execution import spare_gpus
from engine.jobs.execution.executor import Executor
from engine.jobs.execution.placement import OnSpareGpus
from engine.jobs.execution.spare_gpus import SpareGpus
from engine.jobs.gpus import Gpu
from engine.jobs.launch import Launch
from store.db.database import Store
from store.db.results import read_result
from tests.engine.classifier.kit import CATALOG, CPU, write
from tests.helpers import ROOT, cli_json, run_cli, wait_until
from tests.jobs import job, submit

METHOD = """
import os, pathlib, time, torch
def noted(model, forget, retain, folder=""):
    name = os.environ.get("HELPER", "job")
    pathlib.Path(folder, f"{name}.{os.getpid()}").touch()
    while name in ("stuck", "taken"):
        time.sleep(0.1)
    if name == "broken":
        raise RuntimeError("this device is broken")
    with torch.no_grad():
        model[0].bias += torch.randn(len(model[0].bias))
"""


class Box(OnSpareGpus):
    """The job waits for its helpers, which a real one this short would not."""

    def __init__(self, names, folder):
        super().__init__(self._offer, patience=0)
        self.names, self.folder, self.has_waited = names, folder, False

    def pool(self, *arguments):
        self.latest = super().pool(*arguments)
        return self.latest

    def report(self, phase, share):
        if phase == "originals" and not self.has_waited:
            self.has_waited = wait_until(lambda: len(self.latest._ready()) == len(self.names))

    def _offer(self, in_use):
        free = [name for name in self.names if name != "taken" or not any(self.folder.glob("taken.*"))]
        return {name: os.environ | {"HELPER": name, "PYTHONPATH": str(ROOT)} for name in free}


def run(tmp_path, name, box=None, report=None):
    store, source = Store(tmp_path / name), write(tmp_path, {"mine.py": METHOD}) / "mine.py"
    options = {"models": 12, "group_size": 2, "train_epochs": 2}
    request = make_request(CATALOG, "digits", f"{source}:noted", None, {"folder": tmp_path}, **options)
    report = report or (box.report if box else lambda *_: None)
    outcome = Executor(store, CPU).run(request, store.home / "cache", report, box)
    with store.read() as connection:
        return read_result(connection, outcome["benchmark"], outcome["results"][0])


def workers(folder):
    return {path.stem: int(path.suffix[1:]) for path in folder.glob("*.[0-9]*")}


def test_groups_go_to_helpers_and_outlive_one_that_breaks_or_is_needed_elsewhere(tmp_path):
    spread = run(tmp_path, "spread", Box(["good", "broken", "taken"], tmp_path))
    seen = workers(tmp_path)
    assert seen.keys() >= {"good", "broken", "taken"}
    assert not any(Path(f"/proc/{pid}").exists() for name, pid in seen.items() if name != "job")
    assert spread.details["margins"] == run(tmp_path, "alone").details["margins"]


def test_cancelling_ends_the_helpers_at_once(tmp_path):
    box = Box(["stuck", "good"], tmp_path)

    def report(phase, share):
        box.report(phase, share)
        if "stuck" in workers(tmp_path):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, "spread", box, report)
    assert not Path(f"/proc/{workers(tmp_path)['stuck']}").exists()


def test_a_job_with_one_group_asks_for_no_other_gpu(store):
    asked = []
    request = make_request(CATALOG, "digits", "finetune", models=4, train_epochs=2)
    placement = OnSpareGpus(lambda in_use: asked.append(in_use) or {}, patience=0)
    Executor(store, CPU).run(request, store.home / "cache", lambda *_: time.sleep(0.001), placement)
    assert not asked


def test_only_gpus_that_nobody_uses_are_borrowed_and_by_one_job(store, catalog, monkeypatch):
    use = {"own": (90, 40), "idle": (0, 1), "full": (0, 60), "busy": (95, 2), "second": (0, 0), "hidden": (0, 0)}
    for module in (dispatch, spare_gpus):
        monkeypatch.setattr(module, "gpus", lambda: [Gpu(0, name, *now, 80) for name, now in use.items()])
    monkeypatch.setattr(queue, "start_runners", lambda store, jobs: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    box = replace(catalog, gpus=tuple(use)[:-1])
    launch = Launch.here(store, box)
    with SpareGpus(store, launch, "own") as first, SpareGpus(store, launch, "busy") as other:
        offered = first.offer([])
        assert {name: each["CUDA_VISIBLE_DEVICES"] for name, each in offered.items()} == {
            "own": "0",
            "idle": "1",
            "second": "4",
        }
        assert other.offer([]).keys() == {"busy"}
        use["idle"] = (100, 70)  # By its own helper.
        assert first.offer(offered).keys() == offered.keys()
        assert job(store, submit(store, box)).slot == "second"
        assert first.offer(offered).keys() == {"own", "idle"}


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_a_long_job_spreads_over_real_gpus_and_agrees_with_one(store, tmp_path):
    command = "run digits --method finetune --group-size 1 --train-epochs 60"
    spread = cli_json(command)
    assert "Starting a worker on" in run_cli("jobs log 1").stdout
    alone = cli_json(f"{command} --device cuda:0 --again", env={"UNLEARN_TUI_CACHE": str(tmp_path / "other")})
    assert spread["metrics"]["klom"] == pytest.approx(alone["metrics"]["klom"], abs=0.2)
