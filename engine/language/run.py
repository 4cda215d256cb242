"""What a language method works on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.ensemble.models import Weights
from engine.language.losses import LossTerm
from engine.language.models import LanguageModels
from engine.language.sequences import Sequences
from engine.language.training import TrainingPlan, answered, fit

REFUSALS = ("I don't know", "I cannot say", "I have no idea")


@dataclass(frozen=True)
class LanguageRun:
    """`models` starts as a copy of some originals, and is changed in place."""

    models: LanguageModels
    forget: Sequences
    retain: Sequences
    base: Callable[[], Weights]
    """The pretrained weights, for one member."""
    retrain: Callable[[LanguageModels], None]
    """Trains pretrained models as the oracles were."""
    also: Sequence[float] = ()
    """Other values of the option that the method shares."""

    def refusals(self) -> Sequences:
        """The forget prompts, each answered with a refusal."""
        network = self.models.network
        answers = [network.ask("?", refusal)[1] for refusal in REFUSALS]
        return answered(self.forget, [[answers[at % len(answers)]] for at in range(len(self.forget))], network.context)

    def values(self, own: float) -> list[float]:
        """Of the shared option, in the order in which the method must yield them."""
        return [*(value for value in self.also if value != own), own]

    def learned(self, terms: Sequence[LossTerm], plan: TrainingPlan) -> Callable[[str], Tensor]:
        """Trains the models, and tells how each weight changed."""
        before = self.models.snapshot()
        fit(self.models, terms, plan)
        return change(before, self.models.snapshot())

    def move(self, start: Weights, vector: Callable[[str], Tensor], alpha: float) -> Iterator[float]:
        """Sets the weights to start − α · vector, for each α of a sweep."""
        for value in self.values(alpha):
            with torch.no_grad():
                for name, weight in start.items():
                    self.models.weights[name].copy_(weight.float() - value * vector(name))
            yield value


def change(before: Weights, after: Weights) -> Callable[[str], Tensor]:
    """One weight at a time, so that no whole model is held in float32."""
    return lambda name: after[name].float() - before[name].float()
