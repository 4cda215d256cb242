"""Finds the task and the method that a request names."""

from typing import NoReturn

from engine.config.catalog import MethodInfo
from engine.config.request import Request
from engine.family.method import Method
from engine.family.task import Task
from engine.methods import built_in
from engine.tasks import tasks
from engine.user_code.importer import SnapshotImporter


def task_of(request: Request) -> Task:
    return tasks()[request.task]


def method_of(request: Request, importer: SnapshotImporter | None = None) -> Method:
    """Without an importer, a user's method is only described, and none of its code runs."""
    task = task_of(request)
    if (code := request.code.get("method")) is None:
        return built_in(task.info.family, request.method)
    info = MethodInfo.of_user(request.method, task.info.family, str(code.source), request.own_options, code.version)
    return Method(info, _not_loaded if importer is None else task.user_function(request, importer))


def _not_loaded(*_: object, **__: object) -> NoReturn:
    raise AssertionError("A user's method runs only in a worker.")
