"""Membership inference on the forget set, from margins alone."""

from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from engine.ensemble.spec import Report
from engine.scoring import CLIP

_FEWEST_MODELS = 3
_LEAST_VARIANCE = 1e-8
_CONFIDENCE_LEVELS = 1000


def ulira(unlearned: Tensor, oracle: Tensor) -> dict[str, float]:
    """U-LiRA's balanced accuracy (arXiv 2403.01218). Each model in turn is the target, and the others its shadows."""
    if min(len(unlearned), len(oracle)) < _FEWEST_MODELS:
        return {}
    unlearned, oracle = (side.clamp(-CLIP, CLIP) for side in (unlearned, oracle))
    return {"ulira": 100 * fmean([_recognised(unlearned, oracle), _recognised(oracle, unlearned)])}


def _recognised(targets: Tensor, others: Tensor) -> float:
    """How often a target is likelier under a Gaussian of its own side, fitted without it, than under the other's."""
    count, offsets = len(targets), targets - targets.mean(0)
    squares = offsets.square()
    variance_without = (squares.sum(0) - squares * count / (count - 1)) / (count - 2)
    own = _surprise(offsets * count / (count - 1), variance_without)
    return ((_surprise(targets - others.mean(0), others.var(0)) - own).sign().mean().item() + 1) / 2


def _surprise(offsets: Tensor, variance: Tensor) -> Tensor:
    variance = variance.clamp(min=_LEAST_VARIANCE)
    return offsets.square() / variance + variance.log()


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
