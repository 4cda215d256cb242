"""Launches jobs from the dashboard, and brings their results to the user."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from store.db.jobs import Job
from store.db.results import Result
from tui.shell.session_app import SessionApp

if TYPE_CHECKING:
    from engine.config.catalog import Catalog
    from engine.config.request import Request
    from engine.jobs.queue import JobStatus

_PATIENCE_SECONDS = 0.3


class Launcher:
    """Opens the launch form, submits jobs and announces their end. It imports the engine only when first needed."""

    def __init__(self, dashboard: SessionApp) -> None:
        self._dashboard, self._store = dashboard, dashboard.session.store
        self._reading_catalog = asyncio.Lock()
        self.is_opening_form = False
        self._watched: set[int] = set()

    async def catalog(self) -> "Catalog":
        def load() -> "Catalog":
            from engine.jobs.catalog import load_catalog

            return load_catalog(self._store, partial(self._dashboard.tell, is_error=True))

        async with self._reading_catalog:
            return await asyncio.to_thread(load)

    def open_form(self, beside: Result | None, same_method: bool = False, scores: bool = False) -> None:
        """The form for checkpoints opens with `scores`, and to run a scored row again."""
        if not self.is_opening_form:
            self.is_opening_form = True
            self._dashboard.attempt(self._open_form(beside, same_method, scores))

    def promote(self, benchmark: str, results: list[Result]) -> None:
        from engine.jobs.rerun import promotion

        for result in results:
            self._dashboard.attempt(self._submit(partial(promotion, self._store, benchmark=benchmark, result=result)))

    def confirm(self, benchmark: str, result: Result) -> None:
        from engine.jobs.rerun import confirmation

        self._dashboard.attempt(self._submit(partial(confirmation, self._store, benchmark=benchmark, result=result)))

    def notice(self, statuses: "list[JobStatus]") -> None:
        """Announces the jobs that have ended since they were launched or last seen."""
        for job in (status.job for status in statuses):
            if job.is_active:
                self._watched.add(job.id)
            elif job.id in self._watched:
                self._watched.remove(job.id)
                self._announce(job)

    def show_outcome(self, job: Job) -> None:
        confirmed = job.request["confirms"]
        result_id = confirmed[1] if confirmed else job.outcome["winner"] or job.outcome["results"][0]
        self._dashboard.open_benchmark(job.outcome["benchmark"], result_id)

    async def _open_form(self, beside: Result | None, same_method: bool, scores: bool) -> None:
        from engine.jobs.queue import warm_up
        from engine.jobs.rerun import blank_draft, draft_of
        from tui.launch.form import LaunchForm
        from tui.launch.score_form import ScoreForm

        waiting = self._dashboard.set_timer(_PATIENCE_SECONDS, lambda: self._dashboard.tell("Reading the methods…"))
        try:
            catalog = await self.catalog()
            draft = draft_of(catalog, beside) if beside and same_method else blank_draft(catalog, beside)
        finally:
            waiting.stop()
            self.is_opening_form = False
        self._dashboard.clear_notifications()
        form = ScoreForm if scores or draft.unlearned else LaunchForm
        self._dashboard.push_screen(form(self._store, catalog, draft), self._launched)
        await asyncio.to_thread(warm_up, self._store, catalog)

    async def _submit(self, make: "Callable[[Catalog], Request]") -> None:
        from engine.jobs.launch import cluster_setting
        from engine.jobs.queue import submit

        catalog = await self.catalog()
        request = await asyncio.to_thread(make, catalog)
        self._launched(await asyncio.to_thread(submit, self._store, catalog, request, ray=cluster_setting()))

    def _launched(self, job_id: int | None) -> None:
        if job_id is not None:
            self._watched.add(job_id)
            self._dashboard.awaited_job = job_id
            self.notice(self._dashboard.jobs)
            self._dashboard.poller.wake()

    def _announce(self, job: Job) -> None:
        for note in job.outcome.get("notes", ()):
            self._dashboard.tell(note)
        if job.state == "done" and job.id == self._dashboard.awaited_job:
            self.show_outcome(job)
            if job.outcome["reused"] == len(job.outcome["results"]):
                self._dashboard.tell("That had been run before, so this is the stored result.")
        elif job.state == "done":
            self._dashboard.tell(f"Done: {job.title}")
        elif job.state != "cancelled":
            self._dashboard.tell(f"Job {job.id} {job.state}: {job.error} Press 4 for its log.", is_error=True)
