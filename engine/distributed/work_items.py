"""What passes between a job and its workers. A worker shares no disk with it, and is sent all that it needs."""

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import uuid4

import torch

from engine.config.request import Request
from engine.ensemble.cache import Save
from engine.ensemble.spec import WorkItem
from engine.family.benchmark import Benchmark
from engine.family.method import Method


@dataclass(frozen=True)
class WorkSender:
    """The job's side. A worker opens a replica of the job's benchmark, and then carries out work items on it."""

    request: Request
    benchmark: Benchmark
    method: Method
    name: str = field(default_factory=lambda: uuid4().hex)

    @cached_property
    def opening_message(self) -> bytes:
        return pickle.dumps((self.request, self.benchmark.replica_data))

    def with_precision(self) -> "WorkSender":
        """So that no worker chooses another."""
        return replace(self, request=replace(self.request, precision=self.benchmark.precision))

    def pack(self, item: WorkItem) -> bytes:
        """The benchmark and the method go by name, and the worker puts its own in their place."""
        names = {id(self.benchmark): "benchmark", id(self.method): "method"}

        class Packer(pickle.Pickler):
            def persistent_id(self, thing: object) -> str | None:
                return names.get(id(thing))

        # A member's row is a view of its group's, which would be sent whole with each row.
        given = [
            (key, kind, {member: {name: row.clone() for name, row in entry.items()} for member, entry in each.items()})
            for key, kind, each in item.given
        ]
        Packer(packed := io.BytesIO()).dump((self.benchmark.replica_state, replace(item, given=given)))
        return packed.getvalue()


def unpack_item(packed: bytes, benchmark: Benchmark, method: Callable[[], Method]) -> tuple[dict[str, Any], WorkItem]:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return benchmark if name == "benchmark" else method()

    return Unpacker(io.BytesIO(packed)).load()


def pack_saves(saves: Sequence[Save]) -> bytes:
    torch.save(saves, packed := io.BytesIO())
    return packed.getvalue()


def unpack_saves(packed: bytes) -> list[Save]:
    """Nothing but tensors and plain values is accepted from a worker."""
    return torch.load(io.BytesIO(packed), weights_only=True)
