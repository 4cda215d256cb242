"""Gives queued jobs their devices and starts runners. There is no server: whoever looks at the queue does it."""

import socket
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from engine.jobs.environment import load_environment
from engine.jobs.exits import how_it_ended, recorded_exit
from engine.jobs.folder import JobFolder, is_held, runner_file
from engine.jobs.gpus import gpus
from engine.jobs.launch import RUNNER_STAMP, Launch, is_gpu
from store.db.database import Connection, Store
from store.db.jobs import Job, end_job, read_jobs, update_job

# A warm runner's own memory counts against its GPU, so another must be clearly freer to be worth a cold start.
_WARM_ADVANTAGE = 1.5


def tend(store: Store, ended: int = 0) -> list[Job]:
    """Notices dead runners, keeps the queue moving, and returns the active jobs and the latest `ended` others."""
    with store.read() as connection:
        jobs = read_jobs(connection, ended)
        if store.is_read_only:
            return jobs
        needs_writing = any(_has_died(store, job) for job in jobs) or _assignments(store, jobs)
    if store.other_host():
        return jobs
    if needs_writing:
        with store.write("jobs") as connection:
            dispatch(store, connection)
            jobs = read_jobs(connection, ended)
    start_runners(store, jobs)
    return jobs


def dispatch(store: Store, connection: Connection) -> None:
    for job in read_jobs(connection):
        if _has_died(store, job):
            if JobFolder(store, job.id).cancel_mark.exists():
                finish_job(store, connection, job.id, "cancelled")
            else:
                finish_job(
                    store, connection, job.id, "interrupted", f"Its runner {_death(store, job)}. A retry resumes it."
                )
        elif job.state == "queued" and _needs_another_host(job):
            finish_job(store, connection, job.id, "failed", f"It needs a GPU of {job.launch['host']}. Retry it there.")
    for job_id, slot in _assignments(store, read_jobs(connection)).items():
        update_job(connection, job_id, slot=slot)


def finish_job(
    store: Store, connection: Connection, job_id: int, state: str, error: str | None = None, **columns: Any
) -> None:
    JobFolder(store, job_id).environment.unlink(missing_ok=True)
    end_job(connection, job_id, state, error, **columns)


def start_runners(store: Store, jobs: list[Job]) -> None:
    for job in jobs:
        if job.state == "queued" and job.slot:
            try:
                start_runner(store, Launch.from_json(job.launch), job.slot, JobFolder(store, job.id).environment)
            except OSError as error:
                with store.write("jobs") as connection:
                    finish_job(store, connection, job.id, "failed", f"Its runner cannot start: {error}")


def start_runner(store: Store, launch: Launch, slot: str, saved_environment: Path | None = None) -> None:
    """Unless the slot has one. It gets its own session, so that no hang-up reaches it."""
    if is_held(runner_file(store, slot, ".lock")):
        return
    shell = load_environment(saved_environment) if saved_environment else None
    with runner_file(store, slot, ".log").open("ab") as log:
        subprocess.Popen(
            [launch.python, "-P", "-u", "-m", "engine.jobs.supervisor", str(store.home), slot],
            env=launch.environment(slot, shell) | {RUNNER_STAMP: launch.stamp(slot, shell)},
            cwd=store.home,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def best_slot(store: Store, slots: Collection[str]) -> str:
    if len(slots) == 1:
        return next(iter(slots))
    warm = {slot for slot in slots if is_held(runner_file(store, slot, ".lock"))}
    return freest(slots, {gpu.uuid: gpu.total - gpu.used for gpu in gpus()}, warm)


def freest(slots: Collection[str], free_bytes: Mapping[str, int], warm: Collection[str]) -> str:
    return max(slots, key=lambda slot: free_bytes.get(slot, 1) * (_WARM_ADVANTAGE if slot in warm else 1))


def _assignments(store: Store, jobs: list[Job]) -> dict[int, str]:
    """A slot has one job at a time. The oldest job chooses first."""
    taken = {job.slot for job in jobs if job.is_active}
    assignments = {}
    for job in jobs:
        idle = [slot for slot in job.launch["devices"] if slot not in taken]
        if job.state == "queued" and job.slot is None and idle:
            assignments[job.id] = best_slot(store, idle)
            taken.add(assignments[job.id])
    return assignments


def _needs_another_host(job: Job) -> bool:
    return any(map(is_gpu, job.launch["devices"])) and job.launch["host"] != socket.gethostname()


def _has_died(store: Store, job: Job) -> bool:
    return job.state == "running" and not is_held(JobFolder(store, job.id).lock)


def _death(store: Store, job: Job) -> str:
    code = recorded_exit(store.home, job.slot or "", JobFolder(store, job.id).progress().pid)
    return "was killed" if code is None else how_it_ended(code)
