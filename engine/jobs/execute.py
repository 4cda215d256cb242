"""Carries out a request, reusing the data and ensembles that earlier requests loaded."""

from pathlib import Path
from typing import Any

import torch

from engine.bench import Bench
from engine.cohort import Report
from engine.jobs.disk_cache import DiskCache
from engine.jobs.recorder import Recorder
from engine.jobs.sweep import run_settings, sweep
from engine.request import Request
from engine.tasks import tasks
from store.database import Store


class Executor:
    def __init__(self, store: Store, device: torch.device) -> None:
        self._store, self._device = store, device
        self._warm: dict[object, Bench] = {}

    def run(self, request: Request, cache: Path, report: Report) -> dict[str, Any]:
        """Returns the job's outcome: the benchmark, its results, and a sweep's winner."""
        report("loading data", 0)
        recorder = Recorder(self._store, self._bench(request, cache, report), request)
        ids = [recorder.result_id(setting) for setting in request.settings]
        winner = None
        if request.is_sweep:
            winner = sweep(recorder)
        else:
            run_settings(recorder, request.settings, request.quick)
        if request.confirms:
            check = recorder.stored(request.settings)[ids[0]]
            confirmed = {"klom": check.metrics.get("klom"), "flags": check.flags, "draw": request.draw}
            recorder.annotate(*request.confirms, confirmed=confirmed)
        reused = len(set(ids) - {result.id for result in recorder.evaluated})
        return {"benchmark": recorder.benchmark_id, "results": ids, "winner": winner, "reused": reused}

    def _bench(self, request: Request, cache: Path, report: Report) -> Bench:
        key = request.task, request.forget, request.draw, request.group_size, cache
        if key not in self._warm:
            self._warm.clear()
            task = tasks()[request.task]
            self._warm[key] = Bench(
                task, request.forget, DiskCache(cache), self._device, request.draw, request.group_size
            )
        self._warm[key].workshop.report = report
        return self._warm[key]
