"""Tasks: data, a model and a training recipe. Each module of this package defines one, as `task`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache

from torch import Tensor, nn

from engine.config.catalog import ModelInfo, TaskInfo
from engine.config.options import Option
from engine.digest import digest
from engine.downloads import Download
from engine.ensemble.data import Data, Examples
from engine.ensemble.models import Ensemble
from engine.ensemble.pixels import Pixels
from engine.ensemble.training import Pass, Sgd, alternate, finish, fit_labels
from engine.family.task import FamilyTask


@dataclass(frozen=True)
class Recipe:
    """SGD at a rate that rises linearly for `warm_up` epochs, then falls linearly to zero."""

    epochs: int
    batch_size: int
    lr: float
    momentum: float
    weight_decay: float
    warm_up: float = 0
    augment: bool = False
    """Random crops and flips, for uint8 images."""
    even_batches: bool = False
    """A last batch of a few examples unsettles batch norm, and would set oracles apart from originals by chance."""

    def train(self, models: Ensemble, examples: Data) -> None:
        optimiser = Sgd(models.parameters, self.lr, self.momentum, self.weight_decay)
        epoch = Pass(examples, fit_labels, self.batch_size, augment=self.augment, even=self.even_batches)
        finish(alternate(models, [epoch], optimiser, self.epochs, self._schedule))

    def passes(self, examples: int) -> int:
        """What training one model costs."""
        return 3 * self.epochs * examples

    def _schedule(self, done: float) -> float:
        peak = self.warm_up / self.epochs
        return done / peak if done < peak else (1 - done) / (1 - peak)


@dataclass(frozen=True)
class Model:
    """An architecture that a task offers."""

    info: ModelInfo
    build: Callable[[int, int], nn.Module]
    """Takes the numbers of classes and of channels."""
    recipe: Recipe
    group_size: int
    eval_size: int
    gpu_group_size: int = 0


@dataclass(frozen=True)
class Images:
    """What a task's own images are, and where they come from."""

    side: int
    val_size: int
    pixels: Pixels
    download: Download


@dataclass(frozen=True)
class Task:
    """With its options at their defaults. `configure` applies them, and reads data from files."""

    name: str
    about: str
    load: Callable[[], tuple[Examples, Examples]] | None
    """The training and validation examples."""
    build: Callable[[], nn.Module]
    recipe: Recipe
    pictures: Callable[[Tensor], Tensor] | None
    """Turns stored inputs into uint8 images, examples × height × width × 1 or 3."""
    classes: int
    train_size: int
    default_forget: str
    group_size: int
    """Members trained at once. It changes speed and memory, never meaning."""
    eval_size: int
    """Members times examples in one forward pass of an evaluation."""
    revision: int = 1
    """Raise it when a change of code alters the trained weights: it keys the cache and the benchmarks."""
    family: str = "classifier"
    gpu_group_size: int = 0
    """Where it differs from `group_size`."""
    models: tuple[Model, ...] = ()
    options: tuple[Option, ...] = ()
    images: Images | None = None
    takes_seconds: bool = False
    is_published: bool = False
    variant: tuple[str, ...] = field(default=(), compare=False)
    """Words for the options that were applied."""
    code_version: str = ""
    """Of a user's own model."""

    @property
    def info(self) -> TaskInfo:
        shared = {each.name: getattr(self, each.name) for each in fields(TaskInfo) if hasattr(self, each.name)}
        return replace(TaskInfo(**shared), models=tuple(model.info for model in self.models))

    @property
    def label(self) -> str:
        return "+".join([self.name, *self.variant])

    def key(self, *data: Examples) -> str:
        """Names everything that decides what the originals learn from the data, and how they score on it."""
        model = self.code_version or repr(self.build())
        return digest(self.name, self.revision, model, asdict(self.recipe), [part.checksum() for part in data])


@cache
def every_task() -> dict[str, Task | FamilyTask]:
    modules = (importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {module.task.info.name: module.task for module in modules}


def tasks() -> dict[str, Task]:
    """The classifiers'."""
    return {name: task for name, task in every_task().items() if isinstance(task, Task)}
