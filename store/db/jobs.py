"""The record of jobs. What runs them is in engine/jobs/."""

import json
import time
from dataclasses import dataclass
from typing import Any

from store.db.connection import records
from store.db.database import Connection
from store.errors import StoreError

ACTIVE = ("queued", "running")
_JSON_COLUMNS = ("request", "launch", "outcome")


@dataclass(frozen=True)
class Job:
    """One row of the jobs table: a request to run something, and how far it has come."""

    id: int
    title: str
    state: str
    """queued, running, done, failed, cancelled or interrupted."""
    request: dict[str, Any]
    launch: dict[str, Any]
    """Where and how it was launched."""
    slot: str | None
    """The device that it has been given."""
    outcome: dict[str, Any]
    error: str | None
    created: float
    started: float | None
    ended: float | None

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE


def add_job(connection: Connection, title: str, request: dict[str, Any], launch: dict[str, Any]) -> int:
    query = """
        INSERT INTO jobs BY NAME
        SELECT coalesce(max(id), 0) + 1 AS id, ? AS title, 'queued' AS state,
            ? AS request, ? AS launch, '{}' AS outcome, ? AS created
        FROM jobs RETURNING id
    """
    return connection.execute(query, [title, json.dumps(request), json.dumps(launch), time.time()]).fetchall()[0][0]


def read_jobs(connection: Connection, ended: int = 0) -> list[Job]:
    """The active jobs and the latest `ended` others, oldest first."""
    query = """
        FROM jobs WHERE state IN ('queued', 'running')
        OR id IN (SELECT id FROM jobs WHERE ended IS NOT NULL ORDER BY ended DESC LIMIT ?) ORDER BY id
    """
    return [_job(record) for record in records(connection, query, [ended])]


def jobs_holding(connection: Connection, column: str, *texts: str) -> list[Job]:
    """The jobs whose JSON in `column` (request or outcome) contains any of the texts, oldest first."""
    condition = " OR ".join(f"contains({column}, ?)" for _ in texts)
    return [_job(record) for record in records(connection, f"FROM jobs WHERE {condition} ORDER BY id", list(texts))]


def read_job(connection: Connection, job_id: int) -> Job:
    found = records(connection, "FROM jobs WHERE id = ?", [job_id])
    if not found:
        raise StoreError(f"There is no job {job_id}. `unlearn-tui jobs` lists them.")
    return _job(found[0])


def update_job(connection: Connection, job_id: int, **columns: Any) -> None:
    values = [json.dumps(value) if name in _JSON_COLUMNS else value for name, value in columns.items()]
    changes = ", ".join(f"{name} = ?" for name in columns)
    connection.execute(f"UPDATE jobs SET {changes} WHERE id = ?", [*values, job_id])


def end_job(connection: Connection, job_id: int, state: str, error: str | None = None, **columns: Any) -> None:
    update_job(connection, job_id, state=state, error=error, ended=time.time(), **columns)


def _job(record: dict[str, Any]) -> Job:
    return Job(**record | {name: json.loads(record[name]) for name in _JSON_COLUMNS})
