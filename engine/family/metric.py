"""Metrics other than KLoM and cost. Each is one file in its family's `metrics/`, with one marked function."""

import ast
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, Generic, Literal, TypeVar

from torch import Tensor

from engine.config.catalog import MetricInfo, Need
from engine.config.syntax import syntax_digest
from engine.ensemble.cache import Entry
from engine.ensemble.models import Ensemble
from engine.ensemble.spec import METRIC_PREFIX, Evaluation, Outputs
from engine.family.benchmark import Benchmark

AnyBenchmark = TypeVar("AnyBenchmark", bound=Benchmark)
Role = Literal["method", "original", "retrain"]


@dataclass(frozen=True)
class MetricColumn:
    """How one figure of a metric is shown and ranked. A field left at None is as `store.metrics.KNOWN` has it."""

    key: str
    label: str | None = None
    unit: str | None = None
    direction: Literal["higher", "lower", "nearest", "retrain"] | None = None
    """`nearest` is to `target`, and `retrain` is nearest the retrained models."""
    kind: Literal["forgetting", "utility", "other"] | None = None
    about: str | None = None
    target: float | None = None
    companion: str | None = None
    """The key of a figure that must be read beside this one."""


@dataclass(frozen=True)
class MetricInputs(Generic[AnyBenchmark]):
    """An ensemble's outputs with those of its references, all over the same examples."""

    benchmark: AnyBenchmark
    outputs: Outputs
    role: Role
    models: int
    """The size of a full ensemble. A quick run's `outputs` have fewer members."""
    quick: bool = False
    notes: list[str] = field(default_factory=list)
    """A metric may add sentences for the user."""

    def by_split(self, values: Tensor) -> dict[str, Tensor]:
        """Cuts values that are laid out like `outputs.margins` into forget, retain and val."""
        return self.benchmark.by_split(values, self.quick)

    @cached_property
    def originals(self) -> Outputs:
        return self.benchmark.aligned(self.benchmark.originals(self.models), self.quick)

    @cached_property
    def oracles(self) -> Outputs | None:
        outputs = self.benchmark.oracles(self.models)
        return self.benchmark.aligned(outputs, self.quick) if outputs else None


@dataclass(frozen=True)
class MetricFunction:
    """What `@metric` makes of a function. Its arguments are described there."""

    info: MetricInfo
    columns: tuple[MetricColumn, ...]
    function: Callable[..., Any]
    needs_models: bool

    def evaluation(self, benchmark: Benchmark) -> Evaluation:
        """Its values are cached, under a name that changes with its file."""
        name = f"{self.info.name}-{self._version}-{benchmark.fingerprint}"
        return Evaluation(name, partial(_measure, self.info.family, self.info.name, benchmark))

    @cached_property
    def _version(self) -> str:
        module = importlib.import_module(self.function.__module__)
        return syntax_digest(ast.parse(inspect.getsource(module)))[:8]


def metric(
    *columns: MetricColumn, on_request: str = "", needs: tuple[Need, ...] = (), needs_models: bool = False
) -> Callable[[Callable[..., Any]], MetricFunction]:
    """Declares a metric. `columns` describes the figures that the store does not know.

    The function takes `MetricInputs` and returns figures by key. With `needs_models` it instead takes the benchmark, a
    group of models and their numbers, and returns by key a tensor with a value for each model; the mean is reported.

    It is computed wherever its `needs` are met, unless `on_request` describes it: then only with `--metric NAME`.
    """

    def declare(function: Callable[..., Any]) -> MetricFunction:
        name, family = function.__name__.replace("_", "-"), function.__module__.split(".")[1]
        return MetricFunction(MetricInfo(name, family, on_request, needs), columns, function, needs_models)

    return declare


@cache
def metrics_of(family: str) -> dict[str, MetricFunction]:
    """By name."""
    package = importlib.import_module(f"engine.{family}.metrics")
    found = {}
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, MetricFunction):
                found[value.info.name] = value
    return found


def _measure(family: str, name: str, benchmark: Benchmark, models: Ensemble, members: Sequence[int]) -> Entry:
    """Finds the metric by its name, so that the call can be sent to a worker."""
    values = metrics_of(family)[name].function(benchmark, models, members)
    return {METRIC_PREFIX + key: each for key, each in values.items()}
