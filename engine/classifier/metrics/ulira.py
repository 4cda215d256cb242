"""U-LiRA (arXiv 2403.01218): how well an attack tells unlearned models' margins from those of oracles."""

from statistics import fmean

from torch import Tensor

from engine.classifier.benchmark import ClassifierBenchmark
from engine.family.metric import MetricInputs, metric
from engine.scoring import CLIP

_FEWEST_MODELS = 3
_LEAST_VARIANCE = 1e-8


@metric()
def ulira(inputs: MetricInputs[ClassifierBenchmark]) -> dict[str, float]:
    assert inputs.oracles is not None
    own = inputs.by_split(inputs.outputs.margins)["forget"]
    if inputs.role == "retrain":  # One half of the oracles is set against the other.
        return balanced_accuracy(own[::2], own[1::2])
    device = inputs.benchmark.device
    return balanced_accuracy(own.to(device), inputs.by_split(inputs.oracles.margins)["forget"].to(device))


def balanced_accuracy(unlearned: Tensor, oracle: Tensor) -> dict[str, float]:
    """Each model in turn is the target, and the others its shadows."""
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
