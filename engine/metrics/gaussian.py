"""The Gaussian Unlearning Score (Pawelczyk et al., arXiv 2406.17216)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.bench import Bench
from engine.cache import Entry
from engine.data import Batch
from engine.ensemble import Ensemble
from engine.scoring.klom import margins
from engine.training import over


def gaussian_unlearning_score(bench: Bench, models: Ensemble, members: Sequence[int]) -> Entry:
    """A model that never saw the noise gives standard normal terms."""
    assert bench.marks is not None
    clean, noise = bench.marks.clean, bench.marks.noise

    def alignments(batch: Batch) -> Tensor:
        # The cross-entropy's gradient is a positive multiple of minus the margin's, which never underflows.
        with torch.enable_grad():
            inputs = batch.inputs.clone().requires_grad_()
            (slopes,) = torch.autograd.grad(-margins(models(inputs), batch.labels).sum(), inputs)
        stored = slopes.movedim(2, -1) if clean.pixels else slopes
        return (normalize(stored.flatten(2), dim=2) * noise[batch.positions[0]].flatten(1)).sum(2)

    return {"gus": over(models, clean, bench.workshop.eval_size, alignments).mean(1)}
