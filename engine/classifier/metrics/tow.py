"""Tug of war (Zhao et al., arXiv 2406.01257): how near the three accuracies are to those of retraining."""

from collections.abc import Mapping
from math import prod

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.metrics.accuracy import percent_correct
from engine.family.metric import MetricInputs, metric


@metric()
def tow(inputs: MetricInputs[ClassifierBenchmark]) -> dict[str, float]:
    if inputs.outputs.correct is None or inputs.oracles is None or inputs.oracles.correct is None:
        return {}
    unlearned, retrained = (
        {f"acc_{name}": percent_correct(part) for name, part in inputs.by_split(correct).items()}
        for correct in (inputs.outputs.correct, inputs.oracles.correct)
    )
    return {"tow": tug_of_war(unlearned, retrained)}


def tug_of_war(unlearned: Mapping[str, float], retrained: Mapping[str, float]) -> float:
    return prod(1 - abs(unlearned[key] - retrained[key]) / 100 for key in ("acc_forget", "acc_retain", "acc_val"))
