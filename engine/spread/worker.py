"""The worker's side. As a program, it serves one job of this machine through a pipe."""

import logging
import pickle
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from engine.cache import Cache, Entry, Save
from engine.downloads import Depot
from engine.errors import InputError
from engine.opening import open_method, open_twin
from engine.own.loading import Importer
from engine.spread.orders import pack_saves, unpack_order

_SECONDS_BETWEEN_REPORTS = 0.1


class _Notebook(Cache):
    def __init__(self) -> None:
        super().__init__()
        self.saves: list[Save] = []

    def save(self, key: str, kind: str, entries: dict[int, Entry]) -> None:
        super().save(key, kind, entries)
        self.saves.append((key, kind, entries))


class Worker:
    def __init__(self, kit: bytes, device: torch.device, importer: Importer) -> None:
        if device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("torch sees no CUDA GPU there. Install a CUDA build of it, or use --device cpu.")
        request, data = pickle.loads(kit)
        self._method = open_method(request, importer)
        self.bench = open_twin(request, data, Depot(Path()), device, importer)

    def carry_out(self, packed: bytes, report: Callable[[float], None] = lambda share: None) -> bytes:
        """Returns what the job is to save in its cache."""
        settled, order = unpack_order(packed, self.bench, self._method)
        vars(self.bench).update(settled)
        workshop, notebook = self.bench.workshop, _Notebook()
        for save in order.given:
            Cache.save(notebook, *save)
        workshop.cache, workshop.report = notebook, lambda _, share: report(share)
        workshop.make(order.cohort, order.views, order.cached, order.members, len(order.members))
        return pack_saves(notebook.saves)


def serve(job: Connection, device: torch.device) -> None:
    """Sends floats for progress and bytes for results. When the job is gone, the next use of the pipe ends it."""
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = time.monotonic()
            job.send(share)

    with Importer() as importer:
        worker = Worker(job.recv_bytes(), device, importer)
        job.send(b"")
        while True:
            job.send(worker.carry_out(job.recv_bytes(), report))


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    torch.set_num_threads(int(sys.argv[3]))
    try:
        serve(Connection(int(sys.argv[1])), torch.device(sys.argv[2]))
    except (EOFError, ConnectionError):
        sys.exit()
