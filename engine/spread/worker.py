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

from engine.cache import Cache, Entry
from engine.downloads import Depot
from engine.errors import InputError
from engine.methods import Method
from engine.opening import open_method, open_twin
from engine.own.loading import Importer
from engine.spread.orders import pack_saves, unpack_order

_SECONDS_BETWEEN_REPORTS = 0.1


class _Notebook(Cache):
    def __init__(self) -> None:
        super().__init__()
        self.saves: dict[tuple[str, str], dict[int, Entry]] = {}

    def save(self, key: str, kind: str, entries: dict[int, Entry]) -> None:
        super().save(key, kind, entries)
        self.saves.setdefault((key, kind), {}).update(entries)


class Worker:
    def __init__(self, kit: bytes, device: torch.device, importer: Importer) -> None:
        if device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("torch sees no CUDA GPU there. Install a CUDA build of it, or use --device cpu.")
        request, data = pickle.loads(kit)
        self._request, self._importer = request, importer
        self.bench = open_twin(request, data, Depot(Path()), device, importer)

    @cached_property
    def method(self) -> Method:
        """Loaded when an order first needs it, so that a user's file does not run before originals are made."""
        return open_method(self._request, self._importer)

    def carry_out(self, packed: bytes, report: Callable[[float], None] = lambda share: None) -> bytes:
        """Returns what the job is to save in its cache."""
        settled, order = unpack_order(packed, self.bench, lambda: self.method)
        vars(self.bench).update(settled)
        workshop, notebook = self.bench.workshop, _Notebook()
        for save in order.given:
            Cache.save(notebook, *save)
        workshop.cache, workshop.report = notebook, lambda _, share: report(share)
        workshop.make(order.cohort, order.views, order.cached, order.members, len(order.members))
        return pack_saves([(key, kind, entries) for (key, kind), entries in notebook.saves.items()])


def serve(job: Connection, device: torch.device, loads_method: bool = False) -> None:
    """Sends floats for progress and bytes for results. When the job is gone, the next use of the pipe ends it."""
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = time.monotonic()
            job.send(share)

    with Importer() as importer:
        worker = Worker(job.recv_bytes(), device, importer)
        job.send(worker.method.info.name if loads_method else "")
        while order := _next_order(job):
            job.send(worker.carry_out(order, report))


def _next_order(job: Connection) -> bytes:
    try:
        return job.recv_bytes()
    except EOFError:
        return b""


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    torch.set_num_threads(int(sys.argv[3]))
    try:
        serve(Connection(int(sys.argv[1])), torch.device(sys.argv[2]))
    except (EOFError, ConnectionError):
        sys.exit()
