"""What some methods learn from models that are trained for them beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.ensemble.data import Examples, choose
from engine.ensemble.models import Ensemble, Stream, member_rngs
from engine.ensemble.training import over
from engine.errors import InputError

SIGNIFICANCE = 3.5
"""Standard errors that an effect must reach to count. Nearly all are noise, which would add up over a forget set."""

_CHUNK_VALUES = 1 << 24


@dataclass(frozen=True)
class Prepared:
    """What a method learns from its helper models: logits for each training example, and what they cost."""

    values: Tensor
    passes: int
    about: str


def logits_of(models: Ensemble, examples: Examples, eval_size: int) -> Tensor:
    logits = over(models, examples, eval_size, lambda batch: models(batch.inputs).half())
    if not logits.isfinite().all():
        raise InputError("The models that the method needs diverged. Lower their rate with --train-lr.")
    return logits


def halves(members: Sequence[int], train_size: int, draw: int) -> Tensor:
    """The random half of the training set that each member learns."""
    return choose(member_rngs(Stream.HALVES, members, draw), train_size, train_size // 2, torch.device("cpu"))


def linear_effect(logits: Tensor, chosen: Tensor, forget: Tensor) -> Tensor:
    """Σ over the forget set of each example's effect on each logit, from models × examples × classes.

    The halves are independent, so a regression comes apart into one slope for each training example.
    """
    count, examples, classes = logits.shape
    saw = torch.zeros(count, examples).scatter_(1, chosen, 1)[:, forget]
    saw -= saw.mean(0)
    spread = saw.square().sum(0).clamp(min=1e-6).unsqueeze(1)
    effects = []
    for part in logits.split(max(1, _CHUNK_VALUES // (classes * max(count, len(forget)))), 1):
        outcomes = part.flatten(1).float()
        slopes, errors = saw.T @ outcomes / spread, outcomes.std(0) / spread.sqrt()
        effects.append(slopes.masked_fill_(slopes.abs() <= SIGNIFICANCE * errors, 0).sum(0))
    return torch.cat(effects).view(examples, classes)
