"""Runs one device's jobs, one after another, and stays warm for a while after the last."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from engine.errors import InputError
from engine.jobs.dispatch import dispatch, start_runners
from engine.jobs.execute import Executor
from engine.jobs.folder import JobFolder
from engine.jobs.launch import CUDA_VARIABLES, MOST_CPU_THREADS, RAY, Launch, code_file, code_stamp, device_name, is_gpu
from engine.jobs.monitor import Cancelled, Monitor
from engine.jobs.placement import placement
from engine.own.loading import one_line
from engine.request import Request
from store.database import Store
from store.errors import StoreError
from store.jobs import Job, end_job, read_jobs, update_job

_WARM_SECONDS = float(os.environ.get("UNLEARN_TUI_WARM_SECONDS", "120"))
_POLL_SECONDS = 0.01
# Freed when the job ends, so that a job that fills the disk can still record why it failed.
_RESERVE_BYTES = 2 << 20

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, home: Path, slot: str) -> None:
        self._store, self._slot = Store(home), slot
        self._code = code_stamp(), os.environ.get("PYTHONPATH")
        self._executor = Executor(self._store, torch.device("cuda" if is_gpu(slot) else "cpu"))
        self._is_fit = True
        torch.set_num_threads(min(MOST_CPU_THREADS, torch.get_num_threads()))
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
        logging.getLogger("engine").setLevel(logging.INFO)

    def serve(self) -> None:
        seen, last_busy = None, time.monotonic()
        while self._is_fit and self._store.path.exists():
            # No revision means no jobs yet, or a store that is being deleted and that a read would make anew.
            if seen != (seen := self._store.revision("jobs")) and seen and (claimed := self._claim()):
                self._run(*claimed)
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > _WARM_SECONDS:
                return
            else:
                time.sleep(_POLL_SECONDS)

    def _claim(self) -> tuple[Job, FileLock] | None:
        with self._store.read() as connection:
            if self._next(read_jobs(connection)) is None:
                return None
        with self._store.write("jobs") as connection:
            if (job := self._next(read_jobs(connection))) is None:
                return None
            lock = FileLock(JobFolder(self._store, job.id).lock, poll_interval=0.002)
            lock.acquire()
            update_job(connection, job.id, state="running", started=time.time())
        return job, lock

    def _next(self, jobs: list[Job]) -> Job | None:
        for job in jobs:
            if (job.state, job.slot) == ("queued", self._slot):
                # After an upgrade, or for another installation's job, a new runner takes over.
                self._is_fit = self._code == (code_stamp(), job.launch["python_path"])
                return job if self._is_fit else None
        return None

    def _run(self, job: Job, lock: FileLock) -> None:
        folder = JobFolder(self._store, job.id)
        state, error, outcome = "done", None, {}
        try:
            with _output_to(folder.log):
                outcome = self._execute(job, folder)
        except Cancelled:
            state = "cancelled"
        except (InputError, StoreError) as mistake:
            state, error = "failed", str(mistake)
            self._is_fit = self._slot != RAY  # The remedy may be a token in the environment, which Ray reads once.
        except BaseException as failure:
            state, error = "failed", one_line(failure)
            self._is_fit = False  # It may have left CUDA or a library unusable.
        torch.cuda.empty_cache()  # So that a warm runner's GPU is free for others.
        folder.reserve.unlink(missing_ok=True)
        with self._store.write("jobs") as connection:
            end_job(connection, job.id, state, error, outcome=outcome)
            dispatch(self._store, connection)
            others = [other for other in read_jobs(connection) if other.slot != self._slot]
        lock.release()
        start_runners(self._store, others)

    def _execute(self, job: Job, folder: JobFolder) -> dict[str, Any]:
        launch = Launch(**job.launch)
        log.info("Job %d on %s: %s", job.id, device_name(job.launch, self._slot), job.title)
        try:
            folder.reserve.write_bytes(bytes(_RESERVE_BYTES))
            self._enter(launch)
            code = json.loads(code_file(self._store, job.id).read_bytes())
            request = Request.from_json(job.request | {"code": code})
            with (
                Monitor(self._store, folder) as monitor,
                placement(self._store, launch, self._slot, monitor.report) as where,
            ):
                outcome = self._executor.run(request, Path(launch.cache), monitor.report, where)
        except (Cancelled, InputError, StoreError) as stop:
            log.info("Stopped: %s", stop)
            raise
        except BaseException:
            log.exception("Failed")
            raise
        log.info("Done")
        return outcome

    def _enter(self, launch: Launch) -> None:
        if not Path(launch.folder).is_dir():
            raise InputError(f"The folder that it was launched from, {launch.folder}, is gone.")
        os.chdir(launch.folder)
        environment = launch.environment(self._slot)
        for name in CUDA_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(environment)


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Redirects the descriptors, and so also what libraries and child processes print."""
    saved = {stream.fileno(): os.dup(stream.fileno()) for stream in (sys.stdout, sys.stderr)}
    try:
        with path.open("ab") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)
