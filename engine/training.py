"""The optimiser, loss and training loop that recipes and methods share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.sgd import sgd

from engine.data import Batch, Examples
from engine.ensemble import Ensemble

Loss = Callable[[Ensemble, Batch], Tensor]
"""Gives one loss for each member."""


@dataclass
class Sgd:
    """torch's fused SGD. Its functional form spares the second that `torch.optim.SGD` spends importing."""

    parameters: list[Tensor]
    lr: float
    momentum: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        self._velocities: list[Tensor | None] = [None] * len(self.parameters)

    def step(self, losses: Tensor, lr_scale: float = 1.0) -> None:
        # Members share no weights, so the gradient of the sum is each member's own gradient.
        gradients = torch.autograd.grad(losses.sum(), self.parameters, materialize_grads=True)
        with torch.no_grad():
            sgd(
                self.parameters,
                [gradient.contiguous() for gradient in gradients],
                self._velocities,
                lr=self.lr * lr_scale,
                momentum=self.momentum,
                weight_decay=self.weight_decay,
                dampening=0,
                nesterov=False,
                maximize=False,
                fused=True,
            )


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Each member's mean over its batch."""
    return -logits.mT.log_softmax(1).gather(1, labels.unsqueeze(1)).mean((1, 2))


def fit_labels(models: Ensemble, batch: Batch) -> Tensor:
    return cross_entropy(models(batch.inputs, train=True), batch.labels)


def train(
    models: Ensemble,
    examples: Examples,
    loss: Loss,
    optimiser: Sgd,
    epochs: int,
    batch_size: int,
    schedule: Callable[[float], float] = lambda done: 1.0,
) -> Iterator[None]:
    """Yields after each epoch. `schedule` scales the learning rate by the share of steps done."""
    steps, step = epochs * -(-len(examples) // batch_size), 0
    for _ in range(epochs):
        for batch in examples.batches(models.rngs, batch_size):
            optimiser.step(loss(models, batch), schedule(step / steps))
            step += 1
            models.meter.report(step / steps)
        yield
