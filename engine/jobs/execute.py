"""Carries out a request, reusing the data and ensembles that earlier requests loaded."""

from pathlib import Path
from typing import Any

import torch

from engine.cohort import Report
from engine.downloads import Depot
from engine.family import AnyBench
from engine.images.files import stamp
from engine.jobs.cache_folder import CacheFolder
from engine.jobs.disk_cache import DiskCache
from engine.jobs.recorder import Recorder
from engine.jobs.sweep import run_settings, sweep
from engine.opening import open_any_bench, open_method
from engine.own.loading import Importer
from engine.request import Request
from engine.tasks import every_task
from store.database import Store


class Executor:
    def __init__(self, store: Store, device: torch.device) -> None:
        self._store, self._device = store, device
        self._warm: dict[object, AnyBench] = {}

    def run(self, request: Request, cache: Path, report: Report) -> dict[str, Any]:
        """Returns the job's outcome: the benchmark, its results, and a sweep's winner."""
        report("loading data", 0)
        with Importer() as importer:
            method = open_method(request, importer)
            return self._carry_out(
                Recorder(self._store, self._bench(request, cache, report, importer), request, method)
            )

    def _carry_out(self, recorder: Recorder) -> dict[str, Any]:
        request = recorder.request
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
        outcome = {"benchmark": recorder.benchmark_id, "results": ids, "winner": winner, "reused": reused}
        return outcome | ({"notes": recorder.notes} if recorder.notes else {})

    def _bench(self, request: Request, cache: Path, report: Report, importer: Importer) -> AnyBench:
        """One with the user's own model or data is never reused: their code may read files that have changed."""
        paths = (Path(str(value)) for value in request.task_options.values())
        files = tuple(stamp(path) for path in paths if path.is_absolute() and path.exists())
        key = (
            request.task,
            str(request.task_options),
            files,
            request.forget,
            request.draw,
            request.group_size,
            request.precision,
            cache,
        )
        bench = self._warm.pop(key, None)
        self._warm.clear()
        depot = Depot(CacheFolder(cache).downloads, DiskCache(cache), report)
        bench = bench or open_any_bench(request, depot, self._device, importer)
        bench.workshop.report = report
        if request.code.keys() <= {"method"} and not every_task()[request.task].info.is_published:
            self._warm[key] = bench
        return bench
