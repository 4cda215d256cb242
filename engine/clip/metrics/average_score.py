"""Average Score."""

from collections.abc import Sequence
from statistics import fmean


def average_score(before: Sequence[float], after: Sequence[float]) -> float:
    """From each set's accuracy, the target's first: the share that is gone there and that is left elsewhere."""
    target, *others = (min(1.0, new / old) for old, new in zip(before, after, strict=True))
    return 100 * fmean([1 - target, *others])
