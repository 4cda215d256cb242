"""Over-unlearning (Spotter, arXiv 2506.01318): damage to predictions near the forgotten classes' boundary."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.decision_boundary import among_retained, near_boundary
from engine.ensemble.cache import Entry
from engine.ensemble.data import Batch, normal
from engine.ensemble.models import Ensemble, Stream, member_rngs
from engine.ensemble.training import over, softmax
from engine.family.metric import metric

GAUSSIAN_DEVIATION = 0.01


@metric(on_request="damage near the boundary", needs=("classes",), needs_models=True)
def over_unlearning(benchmark: ClassifierBenchmark, models: Ensemble, members: Sequence[int]) -> Entry:
    """Each member against its own original, on inputs that no method has seen."""
    originals, rngs = benchmark.original_models(members), member_rngs(Stream.METRICS, members, benchmark.draw)
    low, high = bounds = benchmark.retain_examples.bounds()

    def divergences(batch: Batch) -> Tensor:
        noisy = batch.inputs + GAUSSIAN_DEVIATION * (high - low) * normal(rngs, batch.inputs)
        both = near_boundary(originals, batch, rngs, bounds), noisy.clamp(low, high)
        pairs = ((among_retained(originals(inputs), benchmark.classes), softmax(models(inputs))) for inputs in both)
        return torch.stack([jensen_shannon(*pair) for pair in pairs], 2)

    near, gaussian = over(models, benchmark.forget_examples, benchmark.builder.eval_size, divergences).mean(1).unbind(1)
    return {"over_unlearning": near, "over_unlearning_gaussian": gaussian}


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    entropy = torch.special.entr
    return (entropy((first + second) / 2) - (entropy(first) + entropy(second)) / 2).sum(-1).clamp(min=0)
