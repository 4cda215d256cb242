"""The average gap to retraining (SalUn, arXiv 2310.12508), which ranks checkpoints that form no ensemble."""

from statistics import fmean

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.checkpoints import OwnCheckpointsBenchmark
from engine.classifier.metrics.accuracy import percent_correct
from engine.classifier.metrics.mia import confidence_attack
from engine.ensemble.spec import Outputs
from engine.family.metric import MetricInputs, metric


@metric()
def avg_gap(inputs: MetricInputs[ClassifierBenchmark]) -> dict[str, float]:
    """Over the three accuracies and the membership attack, whose own figure is given too."""
    if not isinstance(inputs.benchmark, OwnCheckpointsBenchmark):
        return {}
    assert inputs.oracles is not None
    known = inputs.benchmark.retrained_figures
    if inputs.quick not in known:
        known[inputs.quick] = _figures(inputs, inputs.oracles)
    retrained = known[inputs.quick]
    own = retrained if inputs.role == "retrain" else _figures(inputs, inputs.outputs)
    gap = fmean(abs(own[key] - retrained[key]) for key in own)
    return {"avg_gap": gap, "mia": own["mia"]} if "mia" in own else {"avg_gap": gap}


def _figures(inputs: MetricInputs[ClassifierBenchmark], outputs: Outputs) -> dict[str, float]:
    assert outputs.correct is not None
    benchmark = inputs.benchmark
    accuracies = {name: percent_correct(part) for name, part in inputs.by_split(outputs.correct).items()}
    is_forgotten = benchmark.val_is_forgotten(inputs.quick)
    return accuracies | confidence_attack(inputs.by_split(outputs.margins), is_forgotten, benchmark.builder.report)
