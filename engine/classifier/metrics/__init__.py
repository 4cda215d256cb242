"""Classifiers' metrics other than KLoM. Those in `EXTRAS` cost extra, and are computed on request."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.metrics.gus import gaussian_unlearning_score
from engine.classifier.metrics.over_unlearning import over_unlearning, relearning
from engine.classifier.metrics.ulira import confidence_attack
from engine.config.catalog import MetricInfo
from engine.ensemble.cache import Entry
from engine.ensemble.models import Ensemble
from engine.ensemble.spec import Evaluation, Report


@dataclass(frozen=True)
class Extra:
    info: MetricInfo
    of_models: Callable[[ClassifierBenchmark, Ensemble, Sequence[int]], Entry] | None = None
    """Gives, by metric key, a value for each member."""
    of_margins: Callable[[dict[str, Tensor], Tensor, Report], dict[str, float]] | None = None
    """Takes each split's margins, and which validation examples are of forgotten classes."""

    def evaluation(self, benchmark: ClassifierBenchmark) -> Evaluation:
        assert self.of_models is not None
        return Evaluation(f"{self.info.name}-{benchmark.fingerprint}", partial(self.of_models, benchmark))


EXTRAS = {
    extra.info.name: extra
    for extra in (
        Extra(MetricInfo("mia", "classifier", "membership inference from confidence"), of_margins=confidence_attack),
        Extra(MetricInfo("over-unlearning", "classifier", "damage near the boundary", ("classes",)), over_unlearning),
        Extra(MetricInfo("relearning", "classifier", "the prototype attack", ("classes", "head")), relearning),
        Extra(MetricInfo("gus", "classifier", "Gaussian Unlearning Score", ("noise",)), gaussian_unlearning_score),
    )
}


def extras_for(benchmark: ClassifierBenchmark, names: Collection[str]) -> list[Extra]:
    """A noisy forget set exists for its score, and so always gets it."""
    return [
        extra for name, extra in EXTRAS.items() if name in names or (benchmark.marks and "noise" in extra.info.needs)
    ]
