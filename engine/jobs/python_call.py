"""Makes a job of a call from Python, whose arguments are objects where the command line has text."""

import ast
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.config.request import RUN_OPTIONS, make_request
from engine.config.task_options import DATA, MODEL
from engine.errors import InputError
from engine.jobs.catalog import load_catalog
from engine.jobs.launch import RUNNER_STAMP
from engine.jobs.queue import submit
from engine.user_code.interactive.constants import check_constants
from engine.user_code.interactive.saving import source_of
from store.db.database import Store
from store.db.jobs import Job
from store.ranking.board import load_board
from store.ranking.table import Ranking, View


def submit_call(
    store: Store,
    task: str,
    method: object,
    forget: object,
    quick: bool,
    again: bool,
    metrics: str | Sequence[str],
    device: str,
    ray: str,
    options: Mapping[str, object] | None,
    keywords: Mapping[str, object],
) -> int:
    """A keyword is the flag of that name if `run` has one, and otherwise an option of the method."""
    if RUNNER_STAMP in os.environ:
        # The inner job would wait for ever for the device that the outer one holds.
        raise InputError('A job cannot call run. Put the call in your file under `if __name__ == "__main__":`.')
    store.check_writable()
    catalog, options = load_catalog(store), options or {}
    flag_names = {*RUN_OPTIONS, *(option.name for each in catalog.tasks for option in each.options)} - {"promote"}
    flags = {name: value for name, value in keywords.items() if name in flag_names and value is not None}
    settings = {name: value for name, value in keywords.items() if name not in flag_names}
    if twice := sorted(settings.keys() & options.keys()):
        raise InputError(f"{twice[0]} is given both as a keyword and in options. Leave out one of them.")
    for role in flags.keys() & {MODEL.name, DATA.name}:
        flags[role] = _code_words(store, role, flags[role])
    method_words = _code_words(store, "method", method)
    request = make_request(
        catalog,
        str(task),
        method_words,
        None if forget is None else _forget_words(forget),
        {name: _text(name, value) for name, value in {**settings, **options}.items()},
        bool(quick),
        bool(again),
        metrics=metrics if isinstance(metrics, str) else ",".join(map(str, metrics)),
        **{name: _text(name, value) for name, value in flags.items()},
    )
    if unclear := sorted((flags.keys() & request.grid.keys()) - options.keys()):
        raise InputError(
            f"{unclear[0]} is a flag of run and also an option of {request.method}. "
            f"Give the method's value as options={{{unclear[0]!r}: ...}}."
        )
    if request.is_sweep:
        raise InputError("run takes one value for each option. Call it in a loop, or use `unlearn-tui sweep`.")
    for role, snapshot in request.code.items():
        if callable(method if role == "method" else keywords.get(role)):
            check_constants(snapshot)
    return submit(store, catalog, request, device, ray)


def row_of(store: Store, job: Job) -> dict[str, Any]:
    """The row of a job that is done and had one setting."""
    rows = Ranking(load_board(store, job.outcome["benchmark"]), View()).rows_of(job.outcome["results"])
    if not rows:
        raise InputError(f"The result of job {job.id} has been deleted. `unlearn-tui trash` can restore it.")
    return rows[0].to_json()


def _code_words(store: Store, role: str, code: object) -> str:
    if callable(code):
        return str(source_of(code, role, store.home / "functions"))
    if not isinstance(code, str | Path):
        raise InputError(f"{role} must be a name, a path or a function, not a {type(code).__name__}.")
    return str(code)


def _forget_words(forget: object) -> str:
    if not isinstance(forget, str | Path):
        raise InputError("forget must be words such as 'class:3', or a file of indices such as numpy.save writes.")
    return str(forget)


def _text(name: str, value: Any) -> str:
    """As a user would type it. NumPy's and torch's numbers become Python's."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str | Path | float):
        return str(value)
    try:
        ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        raise InputError(
            f"{name} must be a number, text or a Python literal, not a {type(value).__name__}. "
            "Bind other objects to your function with functools.partial."
        ) from None
    return repr(value)
