"""The commands for the queue."""

from typing import TYPE_CHECKING, Annotated

import typer

from tui.cli.output import Format, FormatOption, print_json, print_records, tell

if TYPE_CHECKING:
    from engine.jobs.queue import JobStatus

JobId = Annotated[int, typer.Argument(metavar="ID", min=0, max=2**31 - 1)]

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def jobs(
    context: typer.Context,
    last: Annotated[int, typer.Option(min=0, max=10**9, help="How many ended jobs to list.")] = 200,
    output: FormatOption = Format.TABLE,
) -> None:
    """List, cancel and retry jobs, or read their logs."""
    if context.invoked_subcommand:
        return
    from engine.jobs.queue import Watcher
    from store.db.database import Store

    records = [status.to_json() | {"status": _status_text(status)} for status in Watcher(Store(), last).poll()]
    print_records(records, ["id", "state", "device", "title", "status"], output)


@app.command()
def cancel(job_id: JobId, output: FormatOption = Format.TABLE) -> None:
    """Stop a job. A retry resumes it."""
    from engine.jobs import queue
    from store.db.database import Store

    queue.cancel(Store(), job_id)
    *_, status = queue.follow(Store(), job_id)
    _report(job_id, status.job.state, output)


@app.command()
def retry(job_id: JobId, output: FormatOption = Format.TABLE) -> None:
    """Queue a job again. It resumes from its last finished group of models."""
    from engine.jobs import queue
    from store.db.database import Store

    queue.retry(Store(), job_id)
    _report(job_id, "queued", output)


@app.command()
def log(job_id: JobId) -> None:
    """Print a job's log."""
    from engine.jobs.queue import read_log
    from store.db.database import Store
    from tui.formatting.text import plain_lines

    print(plain_lines(read_log(Store(), job_id)), end="")


def _status_text(status: "JobStatus") -> str:
    from tui.formatting.text import duration

    if progress := status.progress:
        return f"{status.phase} {progress.share:.0%} {duration(progress.seconds_left)}"
    return status.job.error or status.phase


def _report(job_id: int, state: str, output: Format) -> None:
    if output is Format.JSON:
        print_json({"id": job_id, "state": state})
    else:
        tell(f"Job {job_id} is {state}.")
