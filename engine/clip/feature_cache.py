"""What is slow to make and the same for every method: decoded images, trunk outputs and embeddings."""

import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from engine.ensemble.cache import Cache, Entry, json_tensor
from engine.ensemble.spec import Report

_CPU_ROOM = 2 << 30
_GPU_SHARE = 0.3


class FeatureCache:
    """Keeps it in the cache, a part at a time, and on the device while there is room."""

    def __init__(self, cache: Cache, device: torch.device, report: Report) -> None:
        self.device, self.report, self._cache = device, report, cache
        is_gpu = device.type == "cuda"
        self._room = _GPU_SHARE * torch.cuda.get_device_properties(device).total_memory if is_gpu else _CPU_ROOM
        self._held: dict[tuple[str, int], Tensor] = {}

    def part(self, key: str, about: str, number: int, make: Callable[[], Tensor], on_disk: bool = True) -> Tensor:
        if (key, number) in self._held:
            return self._held[key, number]
        values = self._saved(key, about, "part", number, make) if on_disk else make()
        values = values.to(self.device)
        if values.nbytes <= self._room:
            self._held[key, number], self._room = values, self._room - values.nbytes
        return values

    def record(self, key: str, about: str, make: Callable[[], Any]) -> Any:
        """Plain data. It takes a key of its own if making it needs parts."""
        return json.loads(self._saved(key, about, "record", 0, lambda: json_tensor(make())).numpy().tobytes())

    def check_room(self, size: int) -> None:
        self._cache.check_room(size)

    def _saved(self, key: str, about: str, kind: str, number: int, make: Callable[[], Tensor]) -> Tensor:
        with self._cache.hold(key, about, lambda: self.report(f"waiting for {about}", 0)):
            entry: Entry | None = self._cache.load(key, kind, [number]).get(number)
            if entry is not None:
                return entry["values"]
            values = make()
            self.check_room(values.nbytes)
            self._cache.save(key, kind, {number: {"values": values.cpu().contiguous()}})
            return values
