"""Describes an ensemble that is to be built, what is measured on it, and the work items that workers get."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Protocol

from torch import Tensor

from engine.ensemble.cache import KEPT, Entry, Save
from engine.ensemble.models import Ensemble, Weights

Report = Callable[[str, float], None]
"""Told the phase and the share of it that is done. It may raise, to cancel."""
METRIC_PREFIX = "metric/"
"""In what an evaluation measures, it marks a metric's figure."""


@dataclass(frozen=True)
class Outputs:
    """What was measured on an ensemble. Each field has a row for each member."""

    margins: Tensor
    correct: Tensor | None
    """Whether each prediction is right, where that is known."""
    passes: Tensor
    """Examples or tokens sent through the model in making it. A backward pass counts as two more."""
    seconds: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)
    """Whatever else the family measures on each model."""
    metrics: dict[str, Tensor] = field(default_factory=dict)
    """By key, the figures of the metrics that need the models."""

    @classmethod
    def of(cls, measured: Entry) -> "Outputs":
        rest = dict(measured)
        metrics = {key.removeprefix(METRIC_PREFIX): rest.pop(key) for key in measured if key.startswith(METRIC_PREFIX)}
        margins, correct = rest.pop("margins"), rest.pop("correct", None)
        return cls(margins, correct, rest.pop("passes"), rest.pop("seconds"), rest, metrics)

    def on(self, examples: Tensor) -> "Outputs":
        correct = None if self.correct is None else self.correct[:, examples]
        return replace(self, margins=self.margins[:, examples], correct=correct)


class KeepWeights(Enum):
    """What becomes of the unlearned models."""

    NOTHING = auto()
    REUSE = auto()
    """They are kept, and those kept earlier stand in for running the method."""
    REPLACE = auto()


@dataclass(frozen=True)
class Evaluation:
    """Something that is measured on each member while its weights are at hand, and cached."""

    name: str
    measure: Callable[[Ensemble, Sequence[int]], Entry]
    """Takes a group and its members' numbers. Each value has a row for each member."""
    bytes: int = 0
    """For each member."""


@dataclass(frozen=True)
class EnsembleSpec:
    """How to make each member of an ensemble, such as the oracles.

    So that workers can make them, its functions and those of its evaluations must be ones that pickle can name.
    """

    key: str
    label: str
    """The phase of a job."""
    about: str
    """What the cache lists it as."""
    start: Callable[[Sequence[int]], Ensemble]
    """Some members, before they are trained."""
    train: Callable[[Ensemble], Iterator[str]]
    """Trains them in place, yielding a key whenever they are in the state that it names: this one last."""
    keep_weights: bool = True
    quick_members_apart: bool = False
    """Group a quick run's members by themselves, so that promoting it equals a full run bit for bit."""
    weights_kind: str = "weights"
    restores: bool = True
    """Whether weights from an earlier job may stand in for training."""
    reads: Callable[[Sequence[int]], dict[str, dict[int, Weights]]] | None = None
    """By key, the other ensembles' weights that some members need. They are sent along to another process."""
    runs_user_code: bool = False
    """Its members are then made one at a time, and only in a process that makes no originals or oracles afterwards."""

    def keep(self, keep: KeepWeights) -> "EnsembleSpec":
        if keep is KeepWeights.NOTHING:
            return self
        return replace(self, keep_weights=True, weights_kind=KEPT, restores=keep is KeepWeights.REUSE)


WorkResults = Generator[tuple[list[int], list[Save]], None, None]
"""Members that are done, each time with what is to be cached of them."""


@dataclass(frozen=True)
class WorkItem:
    """Some members for a worker to make, with the cached weights that it needs for that, in `given`."""

    spec: EnsembleSpec
    evaluations: Sequence[Evaluation]
    cached: dict[str, set[int]]
    members: list[int]
    given: list[Save]


class WorkerPool(Protocol):
    """Other processes that can make groups. `engine.distributed` has them."""

    def takes(self, spec: EnsembleSpec, groups: int) -> bool: ...

    def carry_out(
        self,
        spec: EnsembleSpec,
        groups: Sequence[list[int]],
        item: Callable[[list[int]], WorkItem],
        report: Callable[[float], None],
    ) -> WorkResults:
        """Yields as work items are done, and may leave some. Reports how many members' worth of work is under way."""
