"""Waits for a job as a command does."""

from store.db.database import Store
from store.db.jobs import Job
from tui.progress import wait_until_done


def wait_for(store: Store, job_id: int) -> Job:
    """Raises unless the job gets done. Ctrl-C cancels it and ends the command."""
    try:
        return wait_until_done(store, job_id)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
