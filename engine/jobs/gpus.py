"""The machine's GPUs as NVML sees them. This takes no GPU memory and needs no torch."""

from dataclasses import dataclass
from functools import cache

import pynvml


@dataclass(frozen=True)
class Gpu:
    """One GPU, with its load in percent and its memory in bytes."""

    index: int
    """As nvidia-smi numbers it."""
    uuid: str
    load: int | None
    used: int
    total: int

    @property
    def summary(self) -> str:
        load = "" if self.load is None else f" {self.load}%"
        return f"GPU{self.index}{load} {self.used / 2**30:.0f}/{self.total / 2**30:.0f}G"


def gpus() -> list[Gpu]:
    found = []
    for index in range(pynvml.nvmlDeviceGetCount() if _has_driver() else 0):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            found.append(Gpu(index, pynvml.nvmlDeviceGetUUID(handle), _load(handle), memory.used, memory.total))
        except pynvml.NVMLError:
            continue  # This user may not see it, or it has fallen off the bus.
    return found


def _load(handle: object) -> int | None:
    try:
        return pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    except pynvml.NVMLError:
        return None  # Not offered under MIG.


@cache
def _has_driver() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True
