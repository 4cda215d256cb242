"""Predicts a whole unlearned ensemble's margins from its first few members. docs/klom.md has the method."""

from dataclasses import dataclass

import torch
from torch import Tensor

from engine.scoring import CLIP

_TINY = 1e-12


@dataclass(frozen=True)
class Prediction:
    """A distribution over the margins that the whole unlearned ensemble would have."""

    expected: Tensor
    """For each member and example, the margin that the member's original suggests."""
    spread: Tensor
    """For each example, the deviation around that."""
    shocks: Tensor
    """The residuals seen, in units of `spread`. Drawing from them keeps their skew and tails."""

    def simulate(self, seed: int) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        picks = torch.randint(len(self.shocks), self.expected.shape, generator=generator)
        noise = self.shocks.take(picks.to(self.shocks.device, non_blocking=True))
        return noise.sub_(noise.mean(0)).mul_(self.spread).add_(self.expected)


def predict(oracle: Tensor, original: Tensor, unlearned: Tensor) -> Prediction:
    """`unlearned` holds the first few members of the ensemble that grew from `original`."""
    oracle, original, unlearned = (side.clamp(-CLIP, CLIP) for side in (oracle, original, unlearned))
    seen, whole = len(unlearned), len(original)
    before, after = original - original[:seen].mean(0), unlearned - unlearned.mean(0)
    slope = _slope(before[:seen], after)
    residuals = after - slope * before[:seen]
    variance = _variance(residuals, _variance_of(oracle))

    centre, original_mean = oracle.mean(0), original.mean(0)
    shift = unlearned.mean(0) + slope * before.mean(0) - centre
    trend = _trend(shift, original_mean - centre, centre)
    shift = _shrink(shift, trend, noise=variance * (1 / seen - 1 / whole))

    shocks = (residuals / variance.sqrt()).flatten()
    expected = centre + shift + slope * (original - original_mean)
    return Prediction(expected, variance.sqrt(), shocks / (shocks.std() + _TINY))


def _slope(before: Tensor, after: Tensor) -> Tensor:
    """How much of an original's own margin survives: each example's fit, drawn towards the common one."""
    squares = before.square().sum(0) + 1e-9
    slope = (before * after).sum(0) / squares
    noise = (after - slope * before).square().sum(0) / (len(before) - 2) / squares + _TINY
    weights = 1 / (noise + noise.mean())
    weights /= weights.sum()
    common = weights @ slope
    between = (weights @ ((slope - common).square() - noise)).clamp(min=0)
    return common + (slope - common) * between / (between + noise)


def _variance(residuals: Tensor, oracle_variance: Tensor) -> Tensor:
    """The log of a sample variance has a known bias and noise; remove the first and shrink by the second."""
    half_freedom = torch.tensor((len(residuals) - 1) / 2)
    ratio = (_variance_of(residuals) / oracle_variance).log() - (half_freedom.digamma() - half_freedom.log())
    return _shrink(ratio, ratio.mean(), noise=half_freedom.polygamma(1)).exp() * oracle_variance


def _variance_of(values: Tensor) -> Tensor:
    return (values - values.mean(0)).square().sum(0) / (len(values) - 1) + _TINY


def _shrink(values: Tensor, towards: Tensor, noise: Tensor) -> Tensor:
    """Leaves the spread over examples that sampling noise does not explain, which a percentile needs."""
    rest = values - towards
    return towards + rest * (1 - 1 / (rest.square() / noise).mean()).clamp(min=0).sqrt()


def _trend(values: Tensor, *features: Tensor) -> Tensor:
    design = torch.stack([torch.ones_like(values), *features], dim=1).double()
    ridge = 1e-3 * torch.eye(design.shape[1], device=design.device)
    # The ridge rules out a singular matrix, and `solve` would wait for a GPU to check for one.
    return (design @ torch.linalg.solve_ex(design.T @ design + ridge, design.T @ values.double()).result).float()
