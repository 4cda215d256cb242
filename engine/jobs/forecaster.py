"""The program behind `engine.jobs.forecast`. It downloads nothing, and trains nothing that is kept."""

import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from engine.classifier.benchmark import QUICK_EXAMPLES, ClassifierBenchmark, helpers_of
from engine.classifier.easydub import WITH_CHECKPOINTS, WITH_MARGINS
from engine.classifier.scorer import WORST_EXAMPLES, ClassifierScorer
from engine.classifier.variants import configure
from engine.classifier.workload import Workload
from engine.config.request import QUICK_MODELS, Request, Setting
from engine.downloads import Download, Downloader
from engine.ensemble.data import Examples
from engine.ensemble.models import Stream
from engine.errors import InputError
from engine.jobs.cache.disk import DiskCache
from engine.jobs.cache.folder import CacheFolder
from engine.jobs.execution.recorder import Recorder
from engine.jobs.forecast import Forecast
from engine.jobs.launch import CPU, MOST_CPU_THREADS
from engine.registry import open_benchmark, open_method
from engine.tasks import Task, tasks
from engine.user_code.importer import SnapshotImporter, one_line
from store.db.database import Store
from store.errors import StoreError

_PUBLISHED_ORACLES = 200
_SETTINGS_TRIED = 5


class _NotDownloaded(Exception):
    pass


class _Offline(Downloader):
    def fetch(self, download: Download, shows_progress: bool = True) -> Path:
        if not self.has(download):
            raise _NotDownloaded
        return super().fetch(download)


@dataclass
class Forecaster:
    store: Store
    request: Request
    cache: Path
    device: torch.device
    importer: SnapshotImporter

    def __post_init__(self) -> None:
        self._downloader = _Offline(CacheFolder(self.cache).downloads, DiskCache(self.cache))
        self._task, self._method = tasks()[self.request.task], open_method(self.request)
        self._benchmark: ClassifierBenchmark | None = None
        self._notes: list[str] = []

    def forecast(self) -> Forecast:
        try:
            work, settings = self._from_data()
        except _NotDownloaded:
            self._benchmark = None
            work, settings = self._nominal(), self.request.settings
        passes, size = self._needs(work, settings) if settings else (0, 0)
        if self._method.info.source and settings:
            self._notes.append("Your method's own time comes on top.")
        download = self._download(work) if settings else 0
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "this CPU"
        self.cache.mkdir(parents=True, exist_ok=True)
        seconds, free = passes and passes * work.seconds_per_pass, shutil.disk_usage(self.cache).free
        open_method(self.request, self.importer)  # A user's file that does not import raises here, after the timing.
        return Forecast(name, seconds, size + download, download, free, self._notes)

    def _from_data(self) -> tuple[Workload, list[Setting]]:
        """With the settings that the store lacks."""
        request, benchmark = self.request, open_benchmark(self.request, self._downloader, self.device, self.importer)
        if request.forget.kind == "hardest":  # Only trained originals can tell its indices.
            labels = benchmark.examples.labels[: benchmark.task.train_size].cpu().numpy()
            val = len(benchmark.examples) - len(labels)
            return self._workload(benchmark.task, benchmark.examples, labels, val), request.settings
        self._benchmark, recorder = benchmark, Recorder(self.store, benchmark, request, self._method)
        ClassifierScorer(benchmark, extras=request.metrics).check(self._method)
        stored = recorder.stored(request.settings)
        self._notes += {note for result in stored.values() if (note := recorder.rerun_note(result))}
        todo = [
            each
            for each in request.settings
            if not recorder.answers(stored.get(recorder.result_id(each)), request.quick)
        ]
        group_size = min(request.models, benchmark.builder.group_size)
        forget, retain, val = map(len, benchmark.splits.values())
        return Workload(benchmark.task, benchmark.examples, forget, retain, val, group_size, request.precision), todo

    def _nominal(self) -> Workload:
        """From the sizes that the task's own data is known to have."""
        task, options = self._task, dict(self.request.task_options)
        assert task.images is not None
        size, side = int(options.pop("subset", task.train_size)), task.images.side
        blank = Examples(
            torch.zeros(task.classes, side, side, 3).byte(), torch.arange(task.classes), task.images.pixels
        )
        options = {} if task.is_published else options
        task = configure(task, options, self.request.code, self._downloader, self.importer, (blank, blank))
        assert task.load is not None and task.images is not None
        val = min(task.images.val_size, size // 5)
        return self._workload(task, task.load()[0].to(self.device), np.arange(size) % task.classes, val)

    def _workload(self, task: Task, sample: Examples, labels: np.ndarray, val: int) -> Workload:
        request = self.request
        forget = (
            100 if task.is_published else len(request.forget.indices(labels, lambda: np.zeros(len(labels), np.float32)))
        )
        group_size = request.group_size or (self.device.type == "cuda" and task.gpu_group_size) or task.group_size
        return Workload(
            task, sample, forget, len(labels) - forget, val, min(request.models, group_size), request.precision
        )

    def _needs(self, work: Workload, settings: list[Setting]) -> tuple[float, int]:
        """Passes and bytes."""
        request, recipe, train = self.request, work.task.recipe, work.forget + work.retain
        outputs, kept = 5 * work.examples, work.weight_bytes * request.keep_weights
        if self._only_margins:
            return 0, 3 * outputs * request.models
        trains = not self._task.is_published
        # For each ensemble spec: the members that it lacks, and each one's passes and bytes.
        specs: list[tuple[int, float, int]] = [
            (
                self._missing(Stream.ORIGINALS, request.models, "all"),
                trains * recipe.passes(train) + work.examples,
                outputs + trains * work.weight_bytes,
            ),
            (
                trains * self._missing(Stream.ORACLES, request.models, "all"),
                recipe.passes(work.retain) + work.examples,
                outputs + work.weight_bytes,
            ),
        ]
        if helpers := max(filter(None, (helpers_of(self._method, each) for each in settings)), default=None):
            seen = work.retain if helpers[0] is Stream.TEACHERS else train // 2
            specs.append(
                (self._missing(*helpers, "logits"), recipe.passes(seen) + train, 2 * train * work.task.classes)
            )
        applying = self._method_passes(work, settings)
        is_exhaustive = request.promote >= len(request.settings)
        is_quick = request.models > QUICK_MODELS and (not is_exhaustive if request.is_sweep else request.quick)
        full = (min(request.promote, len(settings)) if request.is_sweep else 0) if is_quick else len(settings)
        sampled = work.forget + min(work.retain, QUICK_EXAMPLES) + min(work.val, QUICK_EXAMPLES)
        specs.append((is_quick * QUICK_MODELS * len(settings), applying + sampled, work.weight_bytes + 10 * sampled))
        specs.append((full * request.models, applying + work.examples, outputs + kept))
        pictures = sum(min(WORST_EXAMPLES, each) for each in (work.forget, work.retain, work.val))
        results = (len(settings) + 1) * pictures * work.sample.inputs[0].nbytes + 2 * outputs * request.models
        passes = sum(count * passes for count, passes, _ in specs)
        return passes, results + sum(count * size for count, _, size in specs)

    def _method_passes(self, work: Workload, settings: list[Setting]) -> float:
        if self._method.info.source:
            return 0
        return fmean(
            work.method_passes(self._method, each) for each in settings[:: -(-len(settings) // _SETTINGS_TRIED)]
        )

    def _missing(self, stream: Stream, count: int, view: str) -> int:
        cached = self._downloader.cache.members(self._benchmark.spec(stream).key, view) if self._benchmark else set()
        return len(set(range(count)) - cached)

    @property
    def _only_margins(self) -> bool:
        return self._task.is_published and (
            self.request.task_options.get("model") == "margins"
            or bool(self._benchmark and not self._benchmark.knows_examples)
        )

    def _download(self, work: Workload) -> int:
        images, models, is_local = self._task.images, self.request.models, "data" in self.request.task_options
        if not images or (is_local and self._benchmark):
            return 0
        size = images.download.size * (not self._downloader.has(images.download) and not self._only_margins)
        if self._task.is_published and not is_local:
            margins = 4 * work.examples * (2 * models if self._only_margins else _PUBLISHED_ORACLES)
            folder = (
                self._downloader.folder / (WITH_MARGINS if self._only_margins else WITH_CHECKPOINTS) / "full_models"
            )
            checkpoints = max(0, models - len(list(folder.rglob("*.pt")))) * (not self._only_margins)
            size += margins * (not self._benchmark) + checkpoints * work.weight_bytes
        return size


def main(home: str, cache: str, slot: str) -> None:
    request = Request.from_json(json.load(sys.stdin))
    torch.set_num_threads(min(MOST_CPU_THREADS, torch.get_num_threads()))
    with os.fdopen(os.dup(1), "w") as answer, SnapshotImporter() as importer:
        os.dup2(2, 1)  # The user's code may print.
        try:
            device = torch.device("cpu" if slot == CPU else "cuda")
            json.dump(asdict(Forecaster(Store(Path(home)), request, Path(cache), device, importer).forecast()), answer)
        except (InputError, StoreError) as mistake:
            json.dump({"error": str(mistake)}, answer)
        except Exception as failure:
            json.dump({"error": one_line(failure)}, answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
