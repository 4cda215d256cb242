"""Requests made from a row: run it again, promote an estimate, or confirm a result on fresh seeds."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from engine.catalog import Catalog, TaskInfo
from engine.errors import InputError
from engine.options import FILE_VERSION
from engine.request import CODE_VERSION, Request, make_request
from store.results import Result

_LANGUAGE_METRICS = {"verbmem_forget", "knowmem_forget", "knowmem_retain", "privleak", "usr", "identity_alignment"}


@dataclass(frozen=True)
class Draft:
    """What the launch form starts with."""

    task: str
    method: str
    forget: str
    options: dict[str, Any] = field(default_factory=dict)
    run_options: dict[str, Any] = field(default_factory=dict)
    note: str = ""


def blank_draft(catalog: Catalog, beside: Result | None = None) -> Draft:
    """On the benchmark of `beside`, if that is a measured result."""
    if beside and beside.source == "measured":
        return replace(draft_of(catalog, beside), method=_first_method(catalog, beside.details["task"]), options={})
    task = next((task for task in catalog.tasks if task.name == "digits"), catalog.tasks[0])
    return Draft(task.name, _first_method(catalog, task.name), task.default_forget)


def draft_of(catalog: Catalog, result: Result) -> Draft:
    """A measured row as it was run. For another row, the same method on a task that can run here."""
    name = {"original": "do-nothing", "retrain": "retrain"}.get(result.role, result.method)
    if result.source == "measured":
        details = result.details
        run_options = {
            key: details[key] for key in ("models", "seed", "draw", "convention", "precision") if key in details
        }
        run_options |= details.get("task_options", {})
        if details.get("extra_metrics"):
            run_options["metrics"] = ",".join(details["extra_metrics"])
        added = {"seed", CODE_VERSION, *(key + FILE_VERSION for key in result.config)}
        options = {key: value for key, value in result.config.items() if key not in added}
        return Draft(details["task"], details.get("method_source", name), details["forget"], options, run_options)
    family = "language" if result.metrics.keys() & _LANGUAGE_METRICS else "classifier"
    family = "clip" if "avg_score" in result.metrics else family
    for task in sorted(catalog.tasks, key=lambda task: (task.family != family, task.train_size or inf)):
        if method := _method_named(catalog, task, name):
            note = f"{result.method} was {result.source} elsewhere. This runs {method} on {task.name}."
            if task.is_clip:
                note += " The leaderboard's datasets also have objectnet=FOLDER and imagenet=FOLDER."
            backbone = {"model": result.config["backbone"]} if family == "clip" and "backbone" in result.config else {}
            return Draft(task.name, method, task.default_forget, {}, backbone if task.is_clip else {}, note)
    raise InputError(f"No method here matches {result.method}. Press n to see those that can run.")


def promotion(catalog: Catalog, result: Result) -> Request:
    if "estimate" not in result.flags:
        raise InputError("Only an estimate can be promoted, and this row is not one.")
    return _request(catalog, draft_of(catalog, result))


def confirmation(catalog: Catalog, benchmark: str, result: Result) -> Request:
    """New originals, oracles and method seed: a sweep's winner owes some of its score to all three."""
    if (result.source, result.role) != ("measured", "method"):
        raise InputError("Only a method measured here can be confirmed on fresh seeds.")
    if result.details["models"] == 1:
        raise InputError("A confirmation compares KLoM, which one model does not have.")
    draft = draft_of(catalog, result)
    fresh = {name: draft.run_options[name] + 1 for name in ("seed", "draw")}
    request = _request(catalog, replace(draft, run_options=draft.run_options | fresh))
    return replace(request, confirms=(benchmark, result.id))


def _request(catalog: Catalog, draft: Draft) -> Request:
    return make_request(catalog, draft.task, draft.method, draft.forget, draft.options, **draft.run_options)


def _first_method(catalog: Catalog, task: str) -> str:
    methods = catalog.methods_for(catalog.task(task))
    return next((method.name for method in methods if method.name in ("finetune", "npo")), methods[0].name)


def _method_named(catalog: Catalog, task: TaskInfo, name: str) -> str | None:
    try:
        return catalog.method(task, name).name
    except InputError:
        return None
