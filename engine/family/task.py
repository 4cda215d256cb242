"""What jobs need of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import torch

from engine.config.catalog import TaskInfo
from engine.config.request import Request, Setting
from engine.downloads import Downloader
from engine.ensemble.builder import Builder
from engine.ensemble.spec import KeepWeights

if TYPE_CHECKING:
    from engine.classifier.scorer import Measurement
    from engine.methods import Method


class Benchmark(Protocol):
    """A task with a forget set."""

    builder: Builder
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


class Scorer(Protocol):
    def prepare(self, method: "Method", settings: Iterable[Setting]) -> None: ...
    def originals(self) -> "Measurement": ...

    def oracles(self) -> "Measurement | None":
        """None where nothing can be retrained."""

    def method(
        self, method: "Method", setting: Setting, seed: int, quick: bool, also: Iterable[Any], keep: KeepWeights, /
    ) -> "Measurement":
        """`also` has the other values of the method's shared option that will be asked for."""


@dataclass(frozen=True)
class FamilyTask(ABC):
    info: TaskInfo

    def pinned(self, request: Request) -> Request:
        """With the commit of each repository on the hub that it will read. Commits that it names already stay."""
        return request

    @abstractmethod
    def open(self, request: Request, downloader: Downloader, device: torch.device) -> Benchmark: ...

    @abstractmethod
    def scorer(self, benchmark: Any, request: Request, extras: Sequence[str]) -> Scorer:
        """For a benchmark that it opened."""

    def group(self, benchmark: Any) -> str:
        """What results must share to be ranked together, where that is not the size of their ensembles."""
        return ""
