"""Carries out a request, reusing the data and ensembles that earlier requests loaded."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from engine.cohort import Report
from engine.downloads import Depot
from engine.family import AnyBench
from engine.images.files import stamp
from engine.jobs.cache_folder import CacheFolder
from engine.jobs.disk_cache import DiskCache
from engine.jobs.placement import Placement
from engine.jobs.recorder import Recorder
from engine.jobs.sweep import carry_out
from engine.opening import open_any_bench, open_method, pinned
from engine.own.loading import Importer
from engine.request import Request
from engine.tasks import every_task
from store.database import Store


class Executor:
    def __init__(self, store: Store, device: torch.device) -> None:
        self._store, self._device = store, device
        self._warm: dict[object, AnyBench] = {}

    def run(self, request: Request, cache: Path, report: Report, placement: Placement | None = None) -> dict[str, Any]:
        """Returns the job's outcome: the benchmark, its results, and a sweep's winner."""
        report("loading data", 0)
        request = pinned(request)
        placement, depot = placement or Placement(), Depot(CacheFolder(cache).downloads, DiskCache(cache), report)
        with Importer() as importer:
            method, key = open_method(request, importer), (*_what(request), cache, placement.key)
            opener = partial(open_any_bench, depot=depot, device=self._device, importer=importer)
            bench = self._warm.pop(key, None)
            self._warm.clear()
            bench = bench or placement.open(opener, request, method)
            if _is_reusable(request):
                self._warm[key] = bench
            with placement.crew(request, bench, method) as crew:
                bench.workshop.report, bench.workshop.crew = report, crew
                return self._carry_out(Recorder(self._store, bench, request, method))

    def _carry_out(self, recorder: Recorder) -> dict[str, Any]:
        request = recorder.request
        ids = [recorder.result_id(setting) for setting in request.settings]
        winner = carry_out(recorder)
        reused = len(set(ids) - {result.id for result in recorder.evaluated})
        outcome = {"benchmark": recorder.benchmark_id, "results": ids, "winner": winner, "reused": reused}
        return outcome | ({"notes": recorder.notes} if recorder.notes else {})


def _what(request: Request) -> tuple[object, ...]:
    """All of a request that its bench depends on."""
    files = tuple(stamp(path) for path in request.paths if path.is_absolute() and path.exists())
    return (
        request.task,
        str(request.task_options),
        files,
        str(request.revisions),
        request.forget,
        request.draw,
        request.group_size,
        request.precision,
    )


def _is_reusable(request: Request) -> bool:
    """Not with the user's own model or data: their code may read files that have changed."""
    return request.code.keys() <= {"method"} and not every_task()[request.task].info.is_published
