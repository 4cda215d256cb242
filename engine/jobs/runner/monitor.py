"""Watches over a running job from a thread: publishes its progress and stops it when it is cancelled."""

import os
import threading
import time
from contextlib import suppress
from typing import Self

from engine.jobs.folder import JobFolder, Progress
from store.db.database import HOST_LEASE_SECONDS, Store
from store.errors import StoreError

_TICK_SECONDS = 0.1
_SECONDS_TO_OBEY_CANCEL = 3.0


class Cancelled(BaseException):
    """Not an Exception, so that a method's own error handling cannot swallow it."""


class Monitor:
    """Writes a job's progress to its folder. After a cancel, `report` raises, or the process is ended."""

    def __init__(self, store: Store, folder: JobFolder) -> None:
        self._store, self._folder = store, folder
        self._now = self._phase_start = ("starting", 0.0, time.monotonic())
        self._cancelled_at: float | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def report(self, phase: str, share: float) -> None:
        """Cheap enough to call at every step."""
        if self._cancelled_at is not None:
            raise Cancelled("cancelled")
        self._now = (phase, share, time.monotonic())
        if phase != self._phase_start[0] or share < self._phase_start[1]:
            self._phase_start = self._now

    def _watch(self) -> None:
        published, leased = None, time.monotonic()
        while True:
            if not self._folder.lock.exists():  # The store was moved or deleted, and a write would make a new one.
                os._exit(0)
            # A full disk fails the job where it saves, with a better message than could be given here.
            with suppress(OSError, StoreError):
                if published != self._now:
                    published = self._now
                    self._folder.set_progress(self._progress())
                if time.monotonic() - leased > HOST_LEASE_SECONDS / 4:
                    leased = time.monotonic()
                    self._store.claim_host()
            if self._cancelled_at is None and self._folder.cancel_mark.exists():
                self._cancelled_at = time.monotonic()
            if self._cancelled_at and time.monotonic() - self._cancelled_at > _SECONDS_TO_OBEY_CANCEL:
                os._exit(0)
            if self._stopped.wait(_TICK_SECONDS):
                return

    def _progress(self) -> Progress:
        (phase, share, now), (_, first_share, start) = self._now, self._phase_start
        left = (now - start) * (1 - share) / (share - first_share) if share > first_share else None
        return Progress(phase, share, left, os.getpid())
