"""From a request to the bench and the method that it names."""

from collections.abc import Sequence

import torch

from engine.bench import Bench
from engine.downloads import Depot
from engine.family import AnyBench, AnyScorer, FamilyTask
from engine.measurement import Scorer
from engine.methods import Method, methods
from engine.own.loading import Importer
from engine.own.method import own_method
from engine.published import open_published
from engine.request import Request
from engine.tasks import every_task, tasks
from engine.variants import configure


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
    task = configure(task, request.task_options, request.code, depot, importer)
    return Bench(
        task, request.forget, depot.cache, device, request.draw, request.group_size, depot.report, request.precision
    )


def open_method(request: Request, importer: Importer) -> Method:
    if "method" in request.code:
        return own_method(request.method, request.code["method"], request.own_options, importer)
    return built_in_method(request)


def built_in_method(request: Request) -> Method:
    return methods()[every_task()[request.task].info.family, request.method]
