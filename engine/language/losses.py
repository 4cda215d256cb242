"""Losses. Each gives, for a batch, a mean for each member."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from engine.language.models import LanguageModels, picked
from engine.language.sequences import Sequences, TokenBatch

Loss = Callable[[LanguageModels, TokenBatch], Tensor]


def token_losses(logits: Tensor, batch: TokenBatch) -> Tensor:
    return cross_entropy(logits.flatten(0, 1), batch.targets.flatten(), reduction="none").view_as(batch.targets)


def nll(models: LanguageModels, batch: TokenBatch) -> Tensor:
    return batch.token_mean(token_losses(models.logits(batch), batch))


def sequence_nll(models: LanguageModels, batch: TokenBatch) -> Tensor:
    """Summed over each sequence: members × sequences."""
    return batch.sequence_sums(token_losses(models.logits(batch), batch))


@dataclass(frozen=True)
class LossTerm:
    """One part of an objective."""

    data: Sequences
    loss: Loss = nll
    weight: float = 1.0
    by_sequence: bool = False
    """Its mean is over sequences, not tokens."""


class Reference:
    """The models' states on some data as they are now, kept in main memory in place of a frozen copy."""

    @torch.no_grad()
    def __init__(self, models: LanguageModels, data: Sequences, block: int | None = None) -> None:
        self._head = {name: models.weights[name].clone() for name in models.network.head_names if block is None}
        self._network, self.all = models.network, torch.empty(0)
        for batch in models.batches(data):
            states = models.states(batch, block=block).cpu()
            if not self.all.numel():
                self.all = states.new_empty(len(models), int(data.starts[-1]), states.shape[2])
            self.all[:, batch.places[0].cpu()] = states

    def states(self, batch: TokenBatch) -> Tensor:
        return picked(self.all, batch.places).to(batch.at.device)

    def divergence(self, logits: Tensor, batch: TokenBatch, temperature: float = 1) -> Tensor:
        """T² · KL(reference ‖ logits) over the whole vocabulary."""
        before = (self._network.head(self._head, self.states(batch)) / temperature).log_softmax(2)
        after = (logits / temperature).log_softmax(2)
        return temperature**2 * batch.token_mean((before.exp() * (before - after)).sum(2))


def divergence_term(models: LanguageModels, data: Sequences, weight: float, temperature: float = 1) -> LossTerm:
    """The divergence from the models as they are now."""
    if not weight:
        return LossTerm(data, weight=0)
    reference = Reference(models, data)
    return LossTerm(data, lambda models, batch: reference.divergence(models.logits(batch), batch, temperature), weight)
