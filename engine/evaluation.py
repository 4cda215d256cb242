"""Runs an ensemble over examples, to score it."""

import torch

from engine.cache import Entry
from engine.data import Examples
from engine.ensemble import Ensemble
from engine.scoring.klom import margins
from engine.training import top_class


@torch.no_grad()
def evaluate(models: Ensemble, examples: Examples, batch_size: int) -> Entry:
    """Each member's margin on each example, and whether it predicts the right class."""
    scores, correct = [], []
    for batch in examples.in_order(len(models), batch_size):
        logits = models(batch.inputs)
        scores.append(margins(logits, batch.labels))
        correct.append(top_class(logits) == batch.labels)
        models.meter.tick()
    return {"margins": torch.cat(scores, 1), "correct": torch.cat(correct, 1)}
