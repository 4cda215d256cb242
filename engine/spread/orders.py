"""What passes between a job and its workers. A worker shares no disk with it, and is sent all that it needs."""

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import uuid4

import torch

from engine.bench import Bench
from engine.cache import Save
from engine.cohort import Order
from engine.language.bench import LanguageBench
from engine.methods import Method
from engine.request import Request

Divisible = Bench | LanguageBench


@dataclass(frozen=True)
class Sender:
    """The job's side. A worker opens a twin of its bench from the kit, and carries out orders on that."""

    request: Request
    bench: Divisible
    method: Method
    name: str = field(default_factory=lambda: uuid4().hex)

    @cached_property
    def kit(self) -> bytes:
        return pickle.dumps((self.request, self.bench.data))

    def with_precision(self) -> "Sender":
        """So that no worker chooses another."""
        return replace(self, request=replace(self.request, precision=self.bench.precision))

    def pack(self, order: Order) -> bytes:
        """The bench and the method go by name, and the worker puts its own in their place."""
        names = {id(self.bench): "bench", id(self.method): "method"}

        class Packer(pickle.Pickler):
            def persistent_id(self, thing: object) -> str | None:
                return names.get(id(thing))

        # A member's row is a view of its group's, which would be sent whole with each row.
        given = [
            (key, kind, {member: {name: row.clone() for name, row in entry.items()} for member, entry in each.items()})
            for key, kind, each in order.given
        ]
        Packer(packed := io.BytesIO()).dump((self.bench.settled, replace(order, given=given)))
        return packed.getvalue()


def unpack_order(packed: bytes, bench: Divisible, method: Callable[[], Method]) -> tuple[dict[str, Any], Order]:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return bench if name == "bench" else method()

    return Unpacker(io.BytesIO(packed)).load()


def pack_saves(saves: Sequence[Save]) -> bytes:
    torch.save(saves, packed := io.BytesIO())
    return packed.getvalue()


def unpack_saves(packed: bytes) -> list[Save]:
    """Nothing but tensors and plain values is accepted from a worker."""
    return torch.load(io.BytesIO(packed), weights_only=True)
