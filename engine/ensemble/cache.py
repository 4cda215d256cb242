"""Where an evaluation keeps what it has computed."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

Entry = dict[str, Tensor]
Save = tuple[str, str, dict[int, Entry]]
"""The arguments of `Cache.save`."""

KEPT = "kept"
"""The kind for weights that the user asked to keep. Dropping a key spares them."""
WEIGHTS_PREFIX = "weights/"


def json_tensor(data: object) -> Tensor:
    """Plain data, in a form that can be saved beside tensors."""
    return torch.frombuffer(bytearray(json.dumps(data).encode()), dtype=torch.uint8)


class Cache:
    """Members' entries, in memory. `engine.jobs.cache.disk` keeps them between processes.

    A key names an ensemble spec, and a kind what is kept of it, such as its weights.
    """

    def __init__(self) -> None:
        self._keys: dict[str, dict[str, dict[int, Entry]]] = {}

    def load(self, key: str, kind: str, members: Sequence[int]) -> dict[int, Entry]:
        """Those of the members that it has."""
        kept = self._keys.get(key, {}).get(kind, {})
        return {member: kept[member] for member in members if member in kept}

    def members(self, key: str, kind: str) -> set[int]:
        """Those that it seems to have, without reading them."""
        return set(self._keys.get(key, {}).get(kind, {}))

    def save(self, key: str, kind: str, entries: dict[int, Entry]) -> None:
        """Saves all the entries or none."""
        self._keys.setdefault(key, {}).setdefault(kind, {}).update(entries)

    def drop(self, key: str) -> None:
        self._keys[key] = {kind: entries for kind, entries in self._keys.get(key, {}).items() if kind == KEPT}

    def kept_at(self, key: str) -> str:
        """Where the user finds the kept weights."""
        return ""

    def hold(self, key: str, about: str, waiting: Callable[[], None]) -> AbstractContextManager[None]:
        """Keeps other jobs from building the same key meanwhile. Calls `waiting` while another holds it."""
        return nullcontext()

    def check_room(self, size: int) -> None:
        """Raises unless this many bytes can be saved."""


class SealableCache(Cache):
    """Another cache, which is only read once this is sealed. What a user's code may have touched stays in memory."""

    def __init__(self, inner: Cache, is_sealed: bool = False) -> None:
        super().__init__()
        self._inner, self.is_sealed = inner, is_sealed

    def load(self, key: str, kind: str, members: Sequence[int]) -> dict[int, Entry]:
        return self._inner.load(key, kind, members) | super().load(key, kind, members)

    def members(self, key: str, kind: str) -> set[int]:
        return self._inner.members(key, kind) | super().members(key, kind)

    def save(self, key: str, kind: str, entries: dict[int, Entry]) -> None:
        if self.is_sealed:
            super().save(key, kind, entries)
        else:
            self._inner.save(key, kind, entries)

    def hold(self, key: str, about: str, waiting: Callable[[], None]) -> AbstractContextManager[None]:
        return nullcontext() if self.is_sealed else self._inner.hold(key, about, waiting)

    def check_room(self, size: int) -> None:
        if not self.is_sealed:
            self._inner.check_room(size)
