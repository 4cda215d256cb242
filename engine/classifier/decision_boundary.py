"""Inputs moved towards a model's decision boundary. Distances are shares of the range from black to white."""

import torch
from torch import Tensor

from engine.ensemble.data import Batch, Rngs, sent, uniform
from engine.ensemble.models import Ensemble
from engine.ensemble.training import cross_entropy, softmax, top_class, without

Bounds = tuple[Tensor, Tensor]

RADIUS = 0.03
_STEPS = 3


def input_gradient(models: Ensemble, inputs: Tensor, labels: Tensor) -> Tensor:
    """Of the cross-entropy, in evaluation mode."""
    with torch.enable_grad():
        inputs = inputs.detach().clone().requires_grad_()
        return torch.autograd.grad(cross_entropy(models(inputs), labels).sum(), inputs)[0]


def near_boundary(models: Ensemble, batch: Batch, rngs: Rngs, bounds: Bounds, radius: float = RADIUS) -> Tensor:
    """From a random start, a few signed steps towards the strongest wrong class, all within `radius`."""
    low, high = bounds
    reach = radius * (high - low)
    lowest, highest = (batch.inputs - reach).maximum(low), (batch.inputs + reach).minimum(high)
    rival = top_class(without(models(batch.inputs), batch.labels))
    inputs = (batch.inputs + reach * uniform(rngs, batch.inputs).mul_(2).sub_(1)).clamp_(lowest, highest)
    for _ in range(_STEPS):
        inputs.addcmul_(input_gradient(models, inputs, rival).sign_(), reach, value=-1 / _STEPS).clamp_(lowest, highest)
    return inputs


def among_retained(logits: Tensor, forgotten: tuple[int, ...]) -> Tensor:
    """Probabilities with the forgotten classes ruled out."""
    return softmax(logits.index_fill(2, sent(torch.tensor(forgotten), logits.device), -torch.inf))
