"""Tasks: data, a model and a training recipe. Each module of this package defines one, as `task`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache

from torch import Tensor, nn

from engine.data import Examples
from engine.digest import digest
from engine.ensemble import Ensemble
from engine.training import Sgd, fit_labels, train


@dataclass(frozen=True)
class Recipe:
    """SGD at a rate that rises linearly for `warm_up` epochs, then falls linearly to zero."""

    epochs: int
    batch_size: int
    lr: float
    momentum: float
    weight_decay: float
    warm_up: int = 0

    def train(self, models: Ensemble, examples: Examples) -> None:
        optimiser = Sgd(models.parameters, self.lr, self.momentum, self.weight_decay)
        for _ in train(models, examples, fit_labels, optimiser, self.epochs, self.batch_size, self._schedule):
            pass

    def _schedule(self, done: float) -> float:
        peak = self.warm_up / self.epochs
        return done / peak if done < peak else (1 - done) / (1 - peak)


@dataclass(frozen=True)
class Task:
    name: str
    about: str
    load: Callable[[], tuple[Examples, Examples]]
    """The training and validation examples."""
    build: Callable[[], nn.Module]
    recipe: Recipe
    pictures: Callable[[Tensor], Tensor]
    """Turns inputs into uint8 images, examples × height × width × 1 or 3."""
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

    def key(self, examples: Examples) -> str:
        """Names everything that decides what the originals learn from `examples`."""
        return digest(self.name, self.revision, repr(self.build()), asdict(self.recipe), examples.checksum())


@cache
def tasks() -> dict[str, Task]:
    modules = (importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {module.task.name: module.task for module in modules}
