"""The worker's side. As a program, it serves one job of this machine through a pipe."""

import logging
import pickle
import sys
import time
from collections.abc import Callable
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from engine.distributed.work_items import pack_saves, unpack_item
from engine.downloads import Downloader
from engine.ensemble.cache import Cache, Entry
from engine.errors import InputError
from engine.family.method import Method
from engine.family.task import Resources
from engine.registry import method_of, task_of
from engine.user_code.breakpoints import refuse_breakpoints
from engine.user_code.importer import SnapshotImporter

_SECONDS_BETWEEN_REPORTS = 0.1


class _RecordingCache(Cache):
    """Remembers what was saved, so that it can be sent to the job."""

    def __init__(self) -> None:
        super().__init__()
        self.saves: dict[tuple[str, str], dict[int, Entry]] = {}

    def save(self, key: str, kind: str, entries: dict[int, Entry]) -> None:
        super().save(key, kind, entries)
        self.saves.setdefault((key, kind), {}).update(entries)


class Worker:
    """Holds a replica of a job's benchmark, and makes members of its ensembles."""

    def __init__(self, opening_message: bytes, device: torch.device, importer: SnapshotImporter) -> None:
        if device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("torch sees no CUDA GPU there. Install a CUDA build of it, or use --device cpu.")
        request, data = pickle.loads(opening_message)
        self._request, self._importer = request, importer
        self.benchmark = task_of(request).open(request, Resources(Downloader(Path()), device, importer), data)

    @cached_property
    def method(self) -> Method:
        """Loaded when a work item first needs it, so that a user's file does not run before originals are made."""
        return method_of(self._request, self._importer)

    def carry_out(self, packed: bytes, report: Callable[[float], None] = lambda share: None) -> bytes:
        """Returns what the job is to save in its cache."""
        state, item = unpack_item(packed, self.benchmark, lambda: self.method)
        vars(self.benchmark).update(state)
        builder, recording = self.benchmark.builder, _RecordingCache()
        for save in item.given:
            Cache.save(recording, *save)
        builder.cache, builder.report = recording, lambda _, share: report(share)
        builder.make(item.spec, item.evaluations, item.cached, item.members, len(item.members))
        return pack_saves([(key, kind, entries) for (key, kind), entries in recording.saves.items()])


def serve(job: Connection, device: torch.device, loads_method: bool = False) -> None:
    """Sends floats for progress and bytes for results. When the job is gone, the next use of the pipe ends it."""
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = time.monotonic()
            job.send(share)

    with SnapshotImporter() as importer:
        worker = Worker(job.recv_bytes(), device, importer)
        torch.cuda.empty_cache()  # Opening may have loaded a large model, and the job may still train its own.
        job.send(worker.method.info.name if loads_method else "")
        while item := _next_item(job):
            job.send(worker.carry_out(item, report))


def _next_item(job: Connection) -> bytes:
    try:
        return job.recv_bytes()
    except EOFError:
        return b""


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    torch.set_num_threads(int(sys.argv[3]))
    refuse_breakpoints()
    try:
        serve(Connection(int(sys.argv[1])), torch.device(sys.argv[2]))
    except (EOFError, ConnectionError):
        sys.exit()
