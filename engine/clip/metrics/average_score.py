"""Average Score, the headline of the CLIP leaderboard (arXiv 2605.14309)."""

from collections.abc import Sequence
from statistics import fmean

from engine.clip.benchmark import ClipBenchmark
from engine.clip.metrics.accuracy import accuracies
from engine.family.metric import MetricInputs, metric


@metric()
def avg_score(inputs: MetricInputs[ClipBenchmark]) -> dict[str, float]:
    before, after = (accuracies(inputs.benchmark, outputs) for outputs in (inputs.originals, inputs.outputs))
    inputs.notes.append(
        f"An untouched model scores {100 - 100 / len(before):.1f} over these {len(before)} sets, with "
        f"{before['acc_forget']:.1f}% on the target. Pretrained CLIP has no oracles, and so no KLoM."
    )
    return {"avg_score": average_score([*before.values()], [*after.values()])}


def average_score(before: Sequence[float], after: Sequence[float]) -> float:
    """From each set's accuracy, the target's first: the share that is gone there and that is left elsewhere."""
    target, *others = (min(1.0, new / old) for old, new in zip(before, after, strict=True))
    return 100 * fmean([1 - target, *others])
