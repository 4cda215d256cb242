"""The two metrics that came with Spotter (arXiv 2506.01318). Neither measures nearness to retraining."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.decision_boundary import among_retained, near_boundary
from engine.ensemble.cache import Entry
from engine.ensemble.data import Batch, Examples, choose, normal
from engine.ensemble.models import Ensemble, Stream, member_rngs
from engine.ensemble.training import over, softmax, top_class

GAUSSIAN_DEVIATION = 0.01
SHOTS = 5
ALPHA = 0.8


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


@torch.no_grad()
def relearning(benchmark: ClassifierBenchmark, models: Ensemble, members: Sequence[int]) -> Entry:
    """On a copy, each forgotten class's row of the head moves towards the mean features of a few of its examples."""
    forget, rngs = benchmark.forget_examples, member_rngs(Stream.METRICS, members, benchmark.draw)
    head = {name: part.clone() for name, part in models.head.items()}
    for label in benchmark.classes:
        (positions,) = (forget.labels == label).nonzero(as_tuple=True)
        shots = forget.batch(positions[choose(rngs, len(positions), SHOTS, forget.device)])
        prototype = normalize(models.with_features(shots.inputs)[1].mean(1), dim=1)
        for part in head.values():
            part[:, label] = (1 - ALPHA) * part[:, label] + (ALPHA * prototype if part.ndim == 3 else 0)
    attacked = models.with_weights(head)

    def accuracy(data: Examples) -> Tensor:
        right = over(
            attacked, data, benchmark.builder.eval_size, lambda batch: top_class(attacked(batch.inputs)) == batch.labels
        )
        return 100 * right.float().mean(1)

    return {"proto_forget": accuracy(forget), "proto_retain": accuracy(benchmark.retain_examples)}
