"""Zero-shot accuracy on the target, on the retained classes and on each other data set, in percent."""

from engine.clip.benchmark import ClipBenchmark
from engine.ensemble.spec import Outputs
from engine.family.metric import MetricColumn, MetricInputs, metric


@metric(MetricColumn("acc_forget", direction="lower"))  # There is no retraining to be near.
def accuracy(inputs: MetricInputs[ClipBenchmark]) -> dict[str, float]:
    return accuracies(inputs.benchmark, inputs.outputs)


def accuracies(benchmark: ClipBenchmark, outputs: Outputs) -> dict[str, float]:
    """By metric key, with the target's first."""
    assert outputs.correct is not None
    correct = outputs.correct[0]
    return {key: 100 * int(correct[chosen].sum()) / len(chosen) for key, chosen in benchmark.test_sets.items()}
