"""What jobs need of a model family. Classifiers have `Bench` and `Scorer`; others come as a `FamilyTask`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import torch

from engine.catalog import TaskInfo
from engine.cohort import Keeping
from engine.downloads import Depot
from engine.request import Request, Setting
from engine.workshop import Workshop

if TYPE_CHECKING:
    from engine.measurement import Measurement
    from engine.methods import Method


class AnyBench(Protocol):
    """A task with a forget set."""

    workshop: Workshop
    device: torch.device
    precision: str

    @property
    def label(self) -> str: ...
    @property
    def about(self) -> str: ...
    @property
    def forget_size(self) -> int: ...
    @property
    def fingerprint(self) -> str: ...
    def run_key(self, method: "Method", setting: Setting, seed: int) -> str: ...


class AnyScorer(Protocol):
    def prepare(self, method: "Method", settings: Iterable[Setting]) -> None: ...
    def originals(self) -> "Measurement": ...

    def oracles(self) -> "Measurement | None":
        """None where nothing can be retrained."""

    def method(
        self, method: "Method", setting: Setting, seed: int, quick: bool, also: Iterable[Any], keeping: Keeping, /
    ) -> "Measurement":
        """`also` has the other values of the method's shared option that will be asked for."""


@dataclass(frozen=True)
class FamilyTask(ABC):
    info: TaskInfo

    def pinned(self, request: Request) -> Request:
        """With the commit of each repository on the hub that it will read. Commits that it names already stay."""
        return request

    @abstractmethod
    def open(self, request: Request, depot: Depot, device: torch.device) -> AnyBench: ...

    @abstractmethod
    def scorer(self, bench: Any, request: Request, extras: Sequence[str]) -> AnyScorer:
        """For a bench that it opened."""

    def group(self, bench: Any) -> str:
        """What results must share to be ranked together, where that is not the size of their ensembles."""
        return ""
