"""The one training loop of the language family."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from engine.config.options import About
from engine.ensemble.models import Weights
from engine.language.libraries import library
from engine.language.losses import LossTerm
from engine.language.models import LanguageModels
from engine.language.sequences import Sequences

Lora = Annotated[int, About("train LoRA adapters of this rank; 0 trains every weight", low=0, high=1024)]
RetainWeight = Annotated[float, About("weight of the retain term", low=0)]
Alpha = Annotated[float, About("how far to move away; one training run serves a sweep over it", low=0)]


@dataclass(frozen=True)
class TrainingPlan:
    """The optimiser, its schedule and what it trains. By default, AdamW at a constant rate on every weight.

    The names of the fields are part of the keys of cached ensembles.
    """

    lr: float
    epochs: int
    batch_size: int
    lora: int = 0
    """The rank of the LoRA adapters to train in place of the weights."""
    weight_decay: float = 0.0
    decays: bool = False
    """The rate rises linearly for `warm_up` epochs, then falls linearly to zero."""
    warm_up: int = 0
    momentum: float | None = None
    """Makes it SGD."""
    only: Collection[str] | None = None
    """The weights to train."""

    def optimiser(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        shared = {"lr": self.lr, "weight_decay": self.weight_decay}
        if parameters[0].dtype == torch.bfloat16:
            # Most updates are smaller than bfloat16's spacing. Kahan summation carries them over.
            optimi = library("optimi")
            if self.momentum is None:
                return optimi.AdamW(parameters, betas=(0.9, 0.999), eps=1e-8, kahan_sum=True, foreach=False, **shared)
            return optimi.SGD(parameters, momentum=self.momentum, kahan_sum=True, foreach=False, **shared)
        if self.momentum is None:
            return torch.optim.AdamW(parameters, self.lr, weight_decay=self.weight_decay, fused=True)
        return torch.optim.SGD(parameters, self.lr, self.momentum, weight_decay=self.weight_decay)

    def rate(self, step: int, steps: int) -> float:
        if not self.decays:
            return self.lr
        rising = steps * min(self.warm_up, self.epochs - 1) // self.epochs
        if step < rising:
            return self.lr * ((step + 1) / rising)
        return self.lr * ((steps - step) / (steps - rising))


def train(
    models: LanguageModels, terms: Sequence[LossTerm], plan: TrainingPlan, after_step: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Minimises the terms' sum, yielding after each epoch. An epoch covers the first term's data."""
    return alternate(models, [[terms]] * plan.epochs, plan, after_step)


def fit(
    models: LanguageModels, terms: Sequence[LossTerm], plan: TrainingPlan, after_step: Callable[[], None] = lambda: None
) -> None:
    """Runs `train` to its end."""
    for _ in train(models, terms, plan, after_step):
        pass


def alternate(
    models: LanguageModels,
    epochs: Sequence[Sequence[Sequence[LossTerm]]],
    plan: TrainingPlan,
    after_step: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Each epoch is a list of passes, and each pass a list of terms. A step takes a batch for every term."""
    steps = sum(ceil(len(terms[0].data) / plan.batch_size) for terms in chain(*epochs))
    done = 0
    with models.training(plan.only, plan.lora) as parameters:
        optimiser = plan.optimiser(parameters)
        for passes in epochs:
            for first, *others in passes:
                others = [term for term in others if term.weight]
                size = len(first.data)
                orders = [
                    _shuffled_rows(models, len(term.data), size).split(plan.batch_size, 1) for term in (first, *others)
                ]
                for batches in zip(*orders, strict=True):
                    for term, rows in zip((first, *others), batches, strict=True):
                        accumulate(models, term, rows)
                    optimiser.param_groups[0]["lr"] = plan.rate(done, steps)
                    optimiser.step()
                    optimiser.zero_grad()
                    after_step()
                    done += 1
                    models.meter.report(done / steps)
            yield


def accumulate(models: LanguageModels, term: LossTerm, rows: Tensor) -> None:
    """Adds the term's gradient on those rows, a part at a time if they do not fit in one pass."""
    tokens = term.data.lengths[rows].sum(1).to(models.device)
    for batch in term.data.in_parts(rows, models.network.batch_tokens, models.device):
        share = batch.rows.shape[1] / rows.shape[1] if term.by_sequence else batch.is_real.sum(1) / tokens
        (term.weight * share * term.loss(models, batch)).sum().backward()
        models.meter.tick()


def gradient(models: LanguageModels, term: LossTerm, only: Collection[str] | None = None) -> Weights:
    """The gradient of the term's mean over all its data, in main memory."""
    with models.training(only):
        accumulate(models, term, torch.arange(len(term.data)).expand(len(models), -1))
        return {
            name: (torch.zeros_like(weight) if weight.grad is None else weight.grad).cpu()
            for name, weight in models.trainable.items()
        }


def with_answers(data: Sequences, answers: Sequence[Sequence[list[int]]], context: int) -> Sequences:
    """Each of the data's prompts with each of that prompt's new answers."""
    return Sequences(
        [
            (prompt, answer[: context - len(prompt)])
            for (prompt, _), own in zip(data.prompted().pairs, answers, strict=True)
            for answer in own
        ]
    )


def _shuffled_rows(models: LanguageModels, size: int, wanted: int) -> Tensor:
    """For each member, so many rows of its own shuffles of the data."""
    shuffles = range(ceil(wanted / size))
    orders = [np.concatenate([rng.permutation(size) for _ in shuffles])[:wanted] for rng in models.rngs]
    return torch.from_numpy(np.stack(orders))
