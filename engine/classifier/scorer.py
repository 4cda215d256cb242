"""Turns an ensemble's outputs into a result: metrics, flags, and the arrays that the dashboard plots."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from math import isnan
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from engine.classifier.benchmark import ClassifierBenchmark, Splits
from engine.classifier.metrics import extras_for
from engine.classifier.metrics.accuracy import accuracies, tug_of_war
from engine.classifier.metrics.ulira import ulira
from engine.config.request import QUICK_MODELS, Convention, Setting
from engine.ensemble.spec import Evaluation, KeepWeights, Outputs
from engine.methods import Method
from engine.scoring import figures
from engine.scoring.figures import Figures
from engine.scoring.floor import Floor, noise_floor
from engine.scoring.klom import CEILING
from engine.scoring.noise import FEWEST_MEANINGFUL, noise_warning
from engine.scoring.reliability import blame, doubt, outlying_members, taints_headline

WORST_EXAMPLES = 100


@dataclass
class Measurement:
    metrics: dict[str, float] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=lambda: {"notes": []})
    arrays: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class ClassifierScorer:
    """Scores ensembles of `models` members on a benchmark."""

    benchmark: ClassifierBenchmark
    models: int = 100
    convention: Convention = "default"
    extras: Sequence[str] = ()
    """The names of the metrics that cost extra."""

    def oracles(self) -> Measurement:
        """The retrain reference. The oracles cannot be scored against themselves, so its KLoM is the floor."""
        splits = self.benchmark.splits
        measurement = self._describe(
            _in_order(self.benchmark.oracles(self.models, self._evaluations()), splits), splits
        )
        forget = measurement.arrays["forget/margins"]
        measurement.metrics |= ulira(forget[::2], forget[1::2])
        add_floor_as_klom(measurement, floors_for(splits, self.models, self.models, self.convention))
        measurement.details["notes"].append("Its KLoM is the simulated noise floor.")
        return measurement

    def originals(self) -> Measurement:
        outputs = self.benchmark.originals(self.models, self._evaluations())
        measurement = self._score(_in_order(outputs, self.benchmark.splits), quick=False)
        measurement.metrics |= {"cost": 0.0, "seconds": 0.0}
        return measurement

    def method(
        self,
        method: Method,
        setting: Setting,
        seed: int = 0,
        quick: bool = False,
        also_epochs: Iterable[int] = (),
        keep: KeepWeights = KeepWeights.NOTHING,
    ) -> Measurement:
        self.prepare(method, [setting])
        benchmark = self.benchmark
        outputs = benchmark.unlearned(method, setting, seed, self.models, quick, also_epochs, self._evaluations(), keep)
        measurement = self._score(outputs, quick)
        if prepared := benchmark.prepared(method, setting):
            share = 100 * prepared.passes / self._retraining()
            measurement.metrics |= {"cost": measurement.metrics["cost"] + share, "cost_once": share}
            measurement.details["needs"] = prepared.about
            measurement.details["notes"].append(f"It needs {prepared.about}, trained once and counted in its cost.")
        return measurement

    def check(self, method: Method) -> None:
        self.benchmark.check(method.info.name, method.info.needs)
        for extra in extras_for(self.benchmark, self.extras):
            self.benchmark.check(extra.info.name, extra.info.needs)

    def prepare(self, method: Method, settings: Iterable[Setting]) -> None:
        """Trains whatever models are missing, once it is clear that the method and the metrics can run."""
        self.check(method)
        self.benchmark.originals(self.models, self._evaluations())
        self.benchmark.oracles(self.models, self._evaluations())
        for setting in settings:
            self.benchmark.prepared(method, setting)

    def _evaluations(self) -> list[Evaluation]:
        return [
            extra.evaluation(self.benchmark) for extra in extras_for(self.benchmark, self.extras) if extra.of_models
        ]

    def _score(self, outputs: Outputs, quick: bool) -> Measurement:
        benchmark, splits = self.benchmark, self.benchmark.quick_splits if quick else self.benchmark.splits
        if not outputs.margins.isfinite().all():
            return diverged(outputs.margins, self._cost(outputs))
        oracle = _in_order(benchmark.oracles(self.models), splits).margins.to(benchmark.device)
        unlearned, sizes = outputs.margins.to(benchmark.device), [len(split) for split in splits.values()]
        measurement = self._describe(outputs, splits)
        if quick:
            original = _in_order(benchmark.originals(self.models), splits).margins.to(benchmark.device)
            scored = figures.estimate(oracle, original, unlearned, sizes, self.convention)
            measurement.flags.append("estimate")
            measurement.details["unlearned_models"] = QUICK_MODELS
        else:
            scored = figures.measure(oracle, unlearned, sizes, self.convention)
        add_klom(measurement, scored, splits, floors_for(splits, self.models, self.models, self.convention))
        measurement.metrics |= ulira(unlearned[:, : sizes[0]], oracle[:, : sizes[0]])
        for name, split in splits.items() if benchmark.knows_examples else ():
            worst = benchmark.examples[split[measurement.arrays[f"{name}/worst"]]]
            measurement.arrays[f"{name}/labels"] = worst.labels.cpu()
            if benchmark.task.pictures:
                measurement.arrays[f"{name}/pictures"] = benchmark.task.pictures(worst.inputs.cpu())
        return measurement

    def _describe(self, outputs: Outputs, splits: Splits) -> Measurement:
        """Everything but KLoM."""
        measurement = Measurement(arrays=margin_arrays(outputs.margins, splits))
        benchmark, metrics = self.benchmark, measurement.metrics
        is_forgotten = benchmark.of_forgotten_class(splits["val"])
        if outputs.correct is not None:
            metrics |= accuracies(_by_split(outputs.correct, splits), is_forgotten)
            if (retrained := _in_order(benchmark.oracles(self.models), splits).correct) is not None:
                metrics["tow"] = tug_of_war(metrics, accuracies(_by_split(retrained, splits), is_forgotten))
        metrics |= self._cost(outputs)
        metrics |= {key: each.double().mean().item() for key, each in outputs.extras.items() if each.isfinite().all()}
        for extra in extras_for(benchmark, self.extras):
            if extra.of_margins:
                metrics |= extra.of_margins(_by_split(outputs.margins, splits), is_forgotten, benchmark.builder.report)
        measurement.details["extra_metrics"] = list(self.extras)
        if warning := noise_warning(self.models):
            measurement.details["notes"].append(warning)
        return measurement

    def _cost(self, outputs: Outputs) -> dict[str, float]:
        cost = cost_of(outputs.passes, outputs.seconds, self._retraining(), self.models)
        return {key: value for key, value in cost.items() if not isnan(value)}  # Nobody timed published models.

    def _retraining(self) -> float:
        return self.benchmark.oracles(self.models).passes.double().mean().item()


def cost_of(passes: Tensor, seconds: Tensor, retraining: float, models: int) -> dict[str, float]:
    """From each member's, which in a quick run are fewer than `models`."""
    return {"cost": 100 * (passes.double().mean().item() / retraining), "seconds": models * seconds.mean().item()}


def diverged(margins: Tensor, cost: dict[str, float]) -> Measurement:
    broken = int((~margins.isfinite().all(1)).sum())
    note = f"Diverged: {broken} of the first {len(margins)} models gave NaN or infinite margins."
    return Measurement(cost, ["diverged"], {"notes": [f"{note} Try a lower learning rate."]})


def floors_for(splits: Splits, oracles: int, unlearned: int, convention: Convention) -> dict[str, Floor]:
    """By metric key: each split's, then the headline's."""
    floors = {f"klom_{name}": noise_floor(oracles, unlearned, len(split), convention) for name, split in splits.items()}
    return floors | {"klom": Floor(*map(fmean, zip(*map(astuple, floors.values()), strict=True)))}


def margin_arrays(margins: Tensor, splits: Splits) -> dict[str, Tensor]:
    arrays = {f"{name}/margins": values for name, values in _by_split(margins, splits).items()}
    return arrays | {f"{name}/examples": split for name, split in splits.items()}


def add_klom(measurement: Measurement, scored: Figures, splits: Splits, floors: dict[str, Floor]) -> None:
    """Adds the figures, their intervals, the verdict on them and the per-example values."""
    values, anchored, widths = (
        dict(zip(floors, vector.tolist(), strict=True)) for vector in (scored.klom, scored.anchored, scored.half_width)
    )
    per_example = _by_split(scored.per_example.cpu(), splits)
    measurement.metrics = values | {"klom_anchored": anchored["klom"]} | measurement.metrics
    measurement.details |= floor_details(floors) | {
        "intervals": {
            key: [max(0, value - widths[key]), min(CEILING, value + widths[key])] for key, value in values.items()
        },
        "anchored": anchored,
        "klom_means": {name: scores.mean().item() for name, scores in per_example.items()},
    }
    for name, scores in per_example.items():
        measurement.arrays[f"{name}/klom"] = scores
        measurement.arrays[f"{name}/worst"] = scores.argsort(descending=True, stable=True)[:WORST_EXAMPLES]

    models = len(measurement.arrays[f"{next(iter(splits))}/margins"])
    doubts = {key: reason for key in floors if (reason := doubt(key, values[key], anchored[key], floors[key]))}
    if doubts:
        outliers = outlying_members(torch.cat([measurement.arrays[f"{name}/margins"] for name in splits], 1))
        measurement.details |= {"unreliable_figures": list(doubts), "outlying_models": outliers}
        measurement.details["notes"].append(f"Unreliable: {next(iter(doubts.values()))} {blame(outliers)}")
    if taints_headline(doubts, values, anchored):
        measurement.flags.append("unreliable")
    elif "estimate" not in measurement.flags and models >= FEWEST_MEANINGFUL:
        reached = [key for key, floor in floors.items() if values[key] <= floor.high]
        measurement.details["at_floor"] = [key for key in reached if key not in doubts]


def add_floor_as_klom(measurement: Measurement, floors: dict[str, Floor]) -> None:
    """For the oracles' own row."""
    measurement.metrics = {key: floor.p95 for key, floor in floors.items()} | measurement.metrics
    measurement.details |= floor_details(floors)


def floor_details(floors: dict[str, Floor]) -> dict[str, Any]:
    return {
        "floor": floors["klom"].p95,
        "floors": {key: floor.p95 for key, floor in floors.items()},
        "floor_bands": {key: [floor.low, floor.high] for key, floor in floors.items()},
    }


def _in_order(outputs: Outputs, splits: Splits) -> Outputs:
    return outputs.on(torch.cat(list(splits.values())))


def _by_split(values: Tensor, splits: Splits) -> dict[str, Tensor]:
    return dict(zip(splits, values.split([len(split) for split in splits.values()], dim=-1), strict=True))
