"""Classifiers' metrics other than KLoM. Those in `EXTRAS` cost extra, and are computed on request."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from engine.bench import Bench
from engine.cache import Entry
from engine.catalog import MetricInfo
from engine.cohort import Report, View
from engine.ensemble import Ensemble
from engine.metrics.gaussian import gaussian_unlearning_score
from engine.metrics.membership import confidence_attack
from engine.metrics.spotter import over_unlearning, relearning


@dataclass(frozen=True)
class Extra:
    info: MetricInfo
    of_models: Callable[[Bench, Ensemble, Sequence[int]], Entry] | None = None
    """Gives, by metric key, a value for each member."""
    of_margins: Callable[[dict[str, Tensor], Tensor, Report], dict[str, float]] | None = None
    """Takes each split's margins, and which validation examples are of forgotten classes."""

    def view(self, bench: Bench) -> View:
        assert self.of_models is not None
        return View(f"{self.info.name}-{bench.fingerprint}", partial(self.of_models, bench))


EXTRAS = {
    extra.info.name: extra
    for extra in (
        Extra(MetricInfo("mia", "classifier", "membership inference from confidence"), of_margins=confidence_attack),
        Extra(MetricInfo("over-unlearning", "classifier", "damage near the boundary", ("classes",)), over_unlearning),
        Extra(MetricInfo("relearning", "classifier", "the prototype attack", ("classes", "head")), relearning),
        Extra(MetricInfo("gus", "classifier", "Gaussian Unlearning Score", ("noise",)), gaussian_unlearning_score),
    )
}


def extras_for(bench: Bench, names: Collection[str]) -> list[Extra]:
    """A noisy forget set exists for its score, and so always gets it."""
    return [extra for name, extra in EXTRAS.items() if name in names or (bench.marks and "noise" in extra.info.needs)]
