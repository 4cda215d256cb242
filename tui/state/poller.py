"""Watches the store, the queue and the GPUs for changes."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

from store.db.database import Store
from store.errors import StoreError

if TYPE_CHECKING:
    from engine.jobs.queue import JobStatus

_BUSY_SECONDS = 0.02
_IDLE_SECONDS = 0.25
_GPU_SECONDS = 2.0
_SECONDS_AFTER_FAILURE = 3.0
_ENDED_JOBS = 200


@dataclass
class ResultsChanged(Message):
    """Some process has written results to the store."""

    revision: str


@dataclass
class JobsChanged(Message):
    """A job's state or progress has changed."""

    statuses: "list[JobStatus]"


@dataclass
class GpusChanged(Message):
    """A GPU's load or memory has changed."""

    summaries: list[str]


@dataclass
class PollFailed(Message):
    """The store or the queue could not be read."""

    problem: str


class WaitingChanged(Message):
    """A wait for the store's lock has begun, changed or ended."""


class Poller:
    """`run` polls in a thread until it is stopped, and posts a message for each change."""

    def __init__(self, store: Store, post: Callable[[Message], object]) -> None:
        self._store, self._post = store, post
        self._said: dict[type, Message] = {}
        self._woken = threading.Event()
        self._is_stopped = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def run(self) -> None:
        from engine.jobs.gpus import gpus
        from engine.jobs.queue import Watcher

        watcher, gpus_due = Watcher(self._store, _ENDED_JOBS), 0.0
        while not self._is_stopped:
            try:
                if not watcher.is_idle:
                    self._say(JobsChanged(watcher.poll()))
                self._say(ResultsChanged(self._store.revision("results")))
                pause = _IDLE_SECONDS if watcher.is_idle else _BUSY_SECONDS
            except (StoreError, OSError) as problem:
                self._say(PollFailed(str(problem)))
                pause = _SECONDS_AFTER_FAILURE
            if time.monotonic() > gpus_due:
                gpus_due = time.monotonic() + _GPU_SECONDS
                self._say(GpusChanged([gpu.summary for gpu in gpus()]))
            self._woken.wait(pause)
            self._woken.clear()

    def _say(self, message: Message) -> None:
        if message != self._said.get(type(message)):
            self._said[type(message)] = message
            self._post(message)
