"""The noise floor: what a perfect method scores, simulated from two samples of one Gaussian."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from engine.scoring.klom import Binning, klom, p95

_SIMULATED_MARGINS = 4_000_000
_MOST_EXAMPLES = 20_000
_SIMULATED_SPLITS = 400
# Beyond this many examples the band is narrower than real margins' departure from a Gaussian.
_LARGEST_SPLIT = 500


@dataclass(frozen=True)
class Floor:
    """The expected 95th percentile over a split, and the band that holds 95% of perfect runs."""

    p95: float
    low: float
    high: float


@lru_cache(maxsize=256)
def noise_floor(oracles: int, unlearned: int, examples: int, convention: Binning = "default") -> Floor:
    pool = _perfect_scores(oracles, unlearned, convention)
    shape = (_SIMULATED_SPLITS, min(examples, _LARGEST_SPLIT))
    splits = p95(pool[torch.randint(len(pool), shape, generator=torch.Generator().manual_seed(1))])
    low, high = splits.quantile(torch.tensor([0.025, 0.975])).tolist()
    return Floor(splits.mean().item(), low, high)


@lru_cache(maxsize=32)
def _perfect_scores(oracles: int, unlearned: int, convention: Binning) -> Tensor:
    examples = min(_MOST_EXAMPLES, max(_LARGEST_SPLIT, _SIMULATED_MARGINS // (oracles + unlearned)))
    draws = torch.randn(oracles + unlearned, examples, generator=torch.Generator().manual_seed(0))
    return klom(draws[:oracles], draws[oracles:], convention)
