"""Runs a whole job in a throw-away process. A user's model or data needs that, as it runs all through the job."""

import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from engine.config.request import Request
from engine.ensemble.spec import Report
from engine.errors import InputError
from engine.jobs.execution.fork_server import isolated, start_fork_server
from engine.jobs.execution.method_process import modules_to_preload
from engine.jobs.launch import Launch
from store.errors import StoreError

_SECONDS_BETWEEN_REPORTS = 0.05


def run_isolated(home: Path, request: Request, launch: Launch, slot: str, report: Report) -> dict[str, Any]:
    with isolated(_run, home, request, launch, slot, preload=modules_to_preload(request)) as child:
        return child.result(lambda progress: report(*progress), ("loading data", 0.0))


def _run(runner: Connection, home: Path, request: Request, launch: Launch, slot: str) -> None:
    if "method" in request.code:
        start_fork_server()
    # These load DuckDB and polars, which must come after that fork.
    from engine.jobs.execution.executor import Executor
    from store.db.database import Store

    last_phase, last_time = "", 0.0

    def report(phase: str, share: float) -> None:
        nonlocal last_phase, last_time
        if phase != last_phase or time.monotonic() - last_time > _SECONDS_BETWEEN_REPORTS:
            last_phase, last_time = phase, time.monotonic()
            runner.send((phase, share))

    try:
        runner.send(Executor.on(Store(home), slot).run_launched(request, launch, slot, report))
    except StoreError as mistake:
        raise InputError(str(mistake)) from None
