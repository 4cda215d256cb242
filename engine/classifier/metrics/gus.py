"""The Gaussian Unlearning Score (Pawelczyk et al., arXiv 2406.17216)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.classifier.benchmark import ClassifierBenchmark
from engine.ensemble.cache import Entry
from engine.ensemble.data import Batch
from engine.ensemble.models import Ensemble
from engine.ensemble.training import over
from engine.family.metric import metric
from engine.scoring.klom import margins


@metric(needs=("noise",), needs_models=True)
def gus(benchmark: ClassifierBenchmark, models: Ensemble, members: Sequence[int]) -> Entry:
    """A model that never saw the noise gives standard normal terms."""
    assert benchmark.marks is not None
    clean, noise = benchmark.marks.clean, benchmark.marks.noise

    def alignments(batch: Batch) -> Tensor:
        # The cross-entropy's gradient is a positive multiple of minus the margin's, which never underflows.
        with torch.enable_grad():
            inputs = batch.inputs.clone().requires_grad_()
            (gradients,) = torch.autograd.grad(-margins(models(inputs), batch.labels).sum(), inputs)
        stored = gradients.movedim(2, -1) if clean.pixels else gradients
        return (normalize(stored.flatten(2), dim=2) * noise[batch.positions[0]].flatten(1)).sum(2)

    return {"gus": over(models, clean, benchmark.builder.eval_size, alignments).mean(1)}
