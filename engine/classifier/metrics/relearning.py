"""The prototypical relearning attack (Spotter, arXiv 2506.01318), and the accuracies after it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.classifier.benchmark import ClassifierBenchmark
from engine.ensemble.cache import Entry
from engine.ensemble.data import Examples, choose
from engine.ensemble.models import Ensemble, Stream, member_rngs
from engine.ensemble.training import over, top_class
from engine.family.metric import metric

SHOTS = 5
ALPHA = 0.8


@metric(on_request="the prototype attack", needs=("classes", "head"), needs_models=True)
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
