import torch
from engine.regression.options import SLOPE
from engine.regression.rules import RULES

from engine.digest import digest
from engine.ensemble.builder import Builder
from engine.ensemble.models import Ensemble, Stream, member_rngs
from engine.ensemble.spec import EnsembleSpec, Evaluation
from engine.family.benchmark import Benchmark


class LineBenchmark(Benchmark):
    """The points 1 to 3 are to be forgotten, and 4 to 6 retained. A margin is a prediction."""

    about, forget_size, precision, originals_key = "A line", 3, "float32", ""

    def __init__(self, request, resources):
        self.task_name, self.label = request.task, RULES.label(request.task, request.task_options)
        self.forget_label, self.device = request.forget.label, resources.device
        self.slope = request.task_options.get(SLOPE.name, SLOPE.default)
        self.fingerprint = digest(self.slope)
        self.builder = Builder(resources.downloader.cache, 1, 1, 4, resources.downloader.report)
        self._predictions = Evaluation("all", _predict)

    def originals(self, count, evaluations=()):
        key = f"line/originals/{self.fingerprint}"
        spec = EnsembleSpec(key, "originals", "", self.original_models, lambda _: iter([key]))
        return self._reference_outputs(spec, count, self._predictions, evaluations)

    def unlearned(self, trial, evaluations=()):
        return self.builder.outputs(
            self._trial_spec(trial, lambda models: models), 1, [self._predictions, *evaluations]
        )

    def original_models(self, members, seed=0):
        weights = {"weight": torch.full((1, 1, 1), self.slope)}
        return Ensemble(torch.nn.Linear(1, 1, bias=False), weights, member_rngs(Stream.METHOD, members, 1, seed))

    def by_split(self, values, quick=False):
        return {"forget": values[:, :3], "retain": values[:, 3:]}


def _predict(models, members):
    return {"margins": models.weights["weight"].detach()[:, 0] * torch.arange(1.0, 7.0)}
