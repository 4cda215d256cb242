"""What a classifier's method works on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.classifier.setup import TrainingSetup
from engine.ensemble.data import Batch, Data, Examples, Subsets, choose
from engine.ensemble.models import Ensemble
from engine.ensemble.training import over


@dataclass(frozen=True)
class LabelledRun(ABC):
    """Models that classify labelled examples. `models` starts as a copy of some originals, and is changed in place."""

    models: Ensemble
    forget: Examples
    retain: Examples
    classes: tuple[int, ...]
    """The forgotten classes, if the forget set consists of whole ones."""

    @property
    @abstractmethod
    def eval_size(self) -> int:
        """Members times examples in one forward pass without gradients."""

    def over(self, data: Data, compute: Callable[[Batch], Tensor]) -> Tensor:
        """Joins what `compute` gives for each batch of the data, without gradients."""
        return over(self.models, data, self.eval_size, compute)

    def logits(self, data: Data) -> Tensor:
        """The logits of the models as they are now, members × examples × classes."""
        return self.over(data, lambda batch: self.models(batch.inputs))

    def mixture(self, retained: int, repeats: int = 1) -> Subsets:
        """The forget set, repeated, followed by each member's own sample of the retain set."""
        device, forgotten = self.forget.device, len(self.forget)
        forget = torch.arange(forgotten, device=device).repeat(len(self.models), repeats)
        retain = forgotten + choose(self.models.rngs, len(self.retain), retained, device)
        return Subsets(self.forget + self.retain, torch.cat([forget, retain], 1))


@dataclass(frozen=True)
class ClassifierRun(LabelledRun):
    """What a classifier's method is given: the models to change, and the forget and retain sets."""

    setup: TrainingSetup
    """How the originals were made: the architecture, the recipe and the number of classes."""
    prepared: Tensor | None = None
    """For a method that needs oracles or datamodels: forget examples, then retain ones × classes."""
    validation: Examples | None = None
    """Only for a user's method that asks for it, since these examples are scored."""

    @property
    def eval_size(self) -> int:
        return self.setup.eval_size
