"""Runs an ensemble over examples, to score it."""

from collections.abc import Callable

import torch
from torch import Tensor

from engine.ensemble.architecture import ConvNet
from engine.ensemble.cache import Entry
from engine.ensemble.convnet import Grouped
from engine.ensemble.data import Examples
from engine.ensemble.models import Ensemble
from engine.ensemble.precision import DTYPES
from engine.ensemble.training import top_class
from engine.scoring.klom import margins

# Pixels in a batch for a convolutional network: what stays in a CPU's cache, or keeps a GPU busy.
_CPU_PIXELS, _GPU_PIXELS = 1 << 17, 1 << 21


@torch.no_grad()
def evaluate(models: Ensemble, examples: Examples, batch_size: int) -> Entry:
    """Each member's margin on each example, and whether it predicts the right class."""
    forward: Callable[[Tensor], Tensor] = models
    if models.is_convnet:
        forward, area = _folded(models), examples.for_model(examples.inputs[:1]).shape[2:].numel()
        batch_size = max(1, (_CPU_PIXELS if examples.inputs.is_cpu else _GPU_PIXELS) // area)
    scores, correct = [], []
    for batch in examples.in_order(len(models), batch_size):
        logits = forward(batch.inputs)
        scores.append(margins(logits, batch.labels))
        correct.append(top_class(logits) == batch.labels)
        models.meter.tick()
    return {"margins": torch.cat(scores, 1), "correct": torch.cat(correct, 1)}


def _folded(models: Ensemble) -> Callable[[Tensor], Tensor]:
    """For inputs that the members share. They run in turn, so a member's logits do not depend on its group."""
    dtype, template = DTYPES[models.precision], models.template
    assert isinstance(template, ConvNet)
    members = [
        Grouped(template, {name: weight[at : at + 1] for name, weight in models.weights.items()}, dtype, folded=True)
        for at in range(len(models))
    ]

    def forward(inputs: Tensor) -> Tensor:
        shared = inputs[:1].to(dtype)
        return torch.cat([member(shared)[0] for member in members])

    return forward
