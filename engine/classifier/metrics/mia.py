"""Membership inference from confidence: the share of the forget set that the attack takes for unseen."""

from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from engine.classifier.benchmark import ClassifierBenchmark
from engine.ensemble.spec import Report
from engine.family.metric import MetricInputs, metric

_CONFIDENCE_LEVELS = 1000


@metric(on_request="membership inference from confidence")
def mia(inputs: MetricInputs[ClassifierBenchmark]) -> dict[str, float]:
    benchmark, margins = inputs.benchmark, inputs.by_split(inputs.outputs.margins)
    return confidence_attack(margins, benchmark.val_is_forgotten(inputs.quick), benchmark.builder.report)


def confidence_attack(margins: dict[str, Tensor], is_forgotten: Tensor, report: Report) -> dict[str, float]:
    """SalUn's attack (arXiv 2310.12508): an SVC on the true label's probability, which is the margin's sigmoid."""
    from sklearn.svm import SVC

    unseen = margins["val"][:, ~is_forgotten]
    size = min(unseen.shape[1], margins["retain"].shape[1])
    if not size:
        return {}
    # Evenly spaced, because the first examples of data that is sorted by class would all be alike.
    sides = [side[:, torch.arange(size) * side.shape[1] // size] for side in (unseen, margins["retain"])]
    shares = []
    for at, forget in enumerate(margins["forget"]):
        report("membership inference", at / len(unseen))
        (outside, outside_counts), (inside, inside_counts) = (_levels(side[at]) for side in sides)
        attack = SVC(C=3, gamma=1).fit(
            np.concatenate([outside, inside]),
            np.repeat([False, True], [len(outside), len(inside)]),
            sample_weight=np.concatenate([outside_counts, inside_counts]),
        )
        levels, counts = _levels(forget)
        shares.append(np.average(~attack.predict(levels), weights=counts))
    return {"mia": 100 * fmean(shares)}


def _levels(margins: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Rounded probabilities and their counts. Weighted, they stand for any number of examples at a fixed cost."""
    levels, counts = (margins.sigmoid() * _CONFIDENCE_LEVELS).round().unique(return_counts=True)
    return levels.double().unsqueeze(1).numpy() / _CONFIDENCE_LEVELS, counts.numpy()
