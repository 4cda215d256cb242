"""From a request to the bench and the method that it names."""

from collections.abc import Sequence
from typing import cast

import torch

from engine.bench import Bench
from engine.downloads import Depot
from engine.family import AnyBench, AnyScorer, FamilyTask
from engine.images.datasets import Parts
from engine.language.bench import LanguageBench
from engine.language.corpus import Corpus
from engine.language.task import LanguageTask
from engine.measurement import Scorer
from engine.methods import Method, built_in
from engine.own.loading import Importer
from engine.own.method import own_method
from engine.published import open_published
from engine.request import Request
from engine.task_options import SUBSET
from engine.tasks import Task, every_task, tasks
from engine.variants import configure


def pinned(request: Request) -> Request:
    task = every_task()[request.task]
    return task.pinned(request) if isinstance(task, FamilyTask) else request


def open_any_bench(request: Request, depot: Depot, device: torch.device, importer: Importer) -> AnyBench:
    if isinstance(task := every_task()[request.task], FamilyTask):
        return task.open(request, depot, device)
    return open_bench(request, depot, device, importer)


def open_scorer(bench: AnyBench, request: Request, extras: Sequence[str]) -> AnyScorer:
    if isinstance(task := every_task()[request.task], FamilyTask):
        return task.scorer(bench, request, extras)
    assert isinstance(bench, Bench)
    return Scorer(bench, request.models, request.convention, extras)


def open_bench(request: Request, depot: Depot, device: torch.device, importer: Importer) -> Bench:
    task = tasks()[request.task]
    if task.is_published:
        return open_published(task, request, depot, device)
    return _bench(configure(task, request.task_options, request.code, depot, importer), request, depot, device)


def open_twin(
    request: Request, data: Parts | Corpus, depot: Depot, device: torch.device, importer: Importer
) -> Bench | LanguageBench:
    """A bench like another process's, from that one's data."""
    if isinstance(data, Corpus):
        return cast(LanguageTask, every_task()[request.task]).open(request, depot, device, data)
    task = tasks()[request.task]
    options = {name: value for name, value in request.task_options.items() if name != SUBSET.name}
    task = configure(task, {} if task.is_published else options, request.code, depot, importer, data)
    return _bench(task, request, depot, device)


def _bench(task: Task, request: Request, depot: Depot, device: torch.device) -> Bench:
    return Bench(
        task, request.forget, depot.cache, device, request.draw, request.group_size, depot.report, request.precision
    )


def open_method(request: Request, importer: Importer | None = None) -> Method:
    """A user's method is loaded, and can be applied, only with an importer."""
    if "method" in request.code:
        return own_method(request.method, request.code["method"], request.own_options, importer)
    return built_in_method(request)


def built_in_method(request: Request) -> Method:
    return built_in(every_task()[request.task].info.family, request.method)
