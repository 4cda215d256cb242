"""The one family of errors that the public functions raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.errors import InputError, JobNotDone
from store.errors import StoreError


class UnlearnError(Exception):
    """Bad input, or a store that cannot be used. The message names the cause and the remedy."""

    __module__ = "unlearn_tui"


class JobError(UnlearnError):
    """A job failed, was interrupted, or was cancelled from elsewhere. The job's log is attached as a note."""

    __module__ = "unlearn_tui"
    job_id: int


@contextmanager
def public_errors() -> Iterator[None]:
    try:
        yield
    except JobNotDone as stop:
        error = JobError(str(stop))
        error.job_id = stop.job_id
        if stop.log:
            error.add_note(f"\nThe end of its log:\n{stop.log}")
        raise error from None
    except (InputError, StoreError, OSError) as mistake:
        raise UnlearnError(str(mistake)) from None
