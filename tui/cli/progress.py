"""Waits for a job, showing its progress on standard error."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from engine.errors import InputError
from engine.jobs.queue import cancel, follow
from store.db.database import Store
from store.db.jobs import Job
from tui.cli.output import tell
from tui.formatting.text import duration, plain


def wait_for(store: Store, job_id: int) -> Job:
    """Raises unless the job gets done."""
    try:
        job = _show_progress(store, job_id)
    except KeyboardInterrupt:
        cancel(store, job_id)
        tell(f"Cancelled. `unlearn-tui jobs retry {job_id}` resumes it.")
        raise SystemExit(130) from None
    if job.state != "done":
        raise InputError(f"Job {job_id} {job.state}. {job.error or ''}\nSee `unlearn-tui jobs log {job_id}`.")
    return job


def _show_progress(store: Store, job_id: int) -> Job:
    console, phase = Console(stderr=True), ""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bars:
        bar = bars.add_task("", total=1, left="")
        for status in follow(store, job_id):
            progress = status.progress
            left = duration(progress.seconds_left) if progress else ""
            bars.update(bar, description=plain(status.phase), completed=progress.share if progress else 0, left=left)
            if not console.is_terminal and status.phase not in (phase, ""):
                tell(f"job {job_id}: {status.phase}")
            phase = status.phase
    return status.job
