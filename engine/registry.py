"""From a request to the benchmark and the method that it names."""

from collections.abc import Sequence
from typing import cast

import torch

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.data import Parts
from engine.classifier.easydub import open_published
from engine.classifier.scorer import ClassifierScorer
from engine.classifier.variants import configure
from engine.config.request import Request
from engine.config.task_options import SUBSET
from engine.downloads import Downloader
from engine.family.task import Benchmark, FamilyTask, Scorer
from engine.language.benchmark import LanguageBenchmark
from engine.language.data import Corpus
from engine.language.task import LanguageTask
from engine.methods import Method, built_in
from engine.tasks import Task, every_task, tasks
from engine.user_code.importer import SnapshotImporter
from engine.user_code.method import own_method


def pinned(request: Request) -> Request:
    task = every_task()[request.task]
    return task.pinned(request) if isinstance(task, FamilyTask) else request


def open_any_benchmark(
    request: Request, downloader: Downloader, device: torch.device, importer: SnapshotImporter
) -> Benchmark:
    if isinstance(task := every_task()[request.task], FamilyTask):
        return task.open(request, downloader, device)
    return open_benchmark(request, downloader, device, importer)


def open_scorer(benchmark: Benchmark, request: Request, extras: Sequence[str]) -> Scorer:
    if isinstance(task := every_task()[request.task], FamilyTask):
        return task.scorer(benchmark, request, extras)
    assert isinstance(benchmark, ClassifierBenchmark)
    return ClassifierScorer(benchmark, request.models, request.convention, extras)


def open_benchmark(
    request: Request, downloader: Downloader, device: torch.device, importer: SnapshotImporter
) -> ClassifierBenchmark:
    task = tasks()[request.task]
    if task.is_published:
        return open_published(task, request, downloader, device)
    return _benchmark(
        configure(task, request.task_options, request.code, downloader, importer), request, downloader, device
    )


def open_replica(
    request: Request, data: Parts | Corpus, downloader: Downloader, device: torch.device, importer: SnapshotImporter
) -> ClassifierBenchmark | LanguageBenchmark:
    """A benchmark like another process's, from that one's data."""
    if isinstance(data, Corpus):
        return cast(LanguageTask, every_task()[request.task]).open(request, downloader, device, data)
    task = tasks()[request.task]
    options = {name: value for name, value in request.task_options.items() if name != SUBSET.name}
    task = configure(task, {} if task.is_published else options, request.code, downloader, importer, data)
    return _benchmark(task, request, downloader, device)


def _benchmark(task: Task, request: Request, downloader: Downloader, device: torch.device) -> ClassifierBenchmark:
    return ClassifierBenchmark(
        task,
        request.forget,
        downloader.cache,
        device,
        request.draw,
        request.group_size,
        downloader.report,
        request.precision,
    )


def open_method(request: Request, importer: SnapshotImporter | None = None) -> Method:
    """A user's method is loaded, and can be applied, only with an importer."""
    if "method" in request.code:
        return own_method(request.method, request.code["method"], request.own_options, importer)
    return built_in_method(request)


def built_in_method(request: Request) -> Method:
    return built_in(every_task()[request.task].info.family, request.method)
