"""Accuracy on each split, in percent."""

from collections.abc import Mapping

from torch import Tensor

from engine.classifier.benchmark import ClassifierBenchmark
from engine.family.metric import MetricInputs, metric


@metric()
def accuracy(inputs: MetricInputs[ClassifierBenchmark]) -> dict[str, float]:
    if inputs.outputs.correct is None:
        return {}
    return accuracies(inputs.by_split(inputs.outputs.correct), inputs.benchmark.val_is_forgotten(inputs.quick))


def accuracies(correct: Mapping[str, Tensor], is_forgotten: Tensor) -> dict[str, float]:
    """`is_forgotten` tells which validation examples are of forgotten classes."""
    parts = dict(correct)
    if is_forgotten.any():
        parts |= {"val_forget": parts["val"][:, is_forgotten], "val_retain": parts["val"][:, ~is_forgotten]}
    return {f"acc_{name}": percent_correct(part) for name, part in parts.items() if part.numel()}


def percent_correct(correct: Tensor) -> float:
    return 100 * int(correct.count_nonzero()) / correct.numel()
