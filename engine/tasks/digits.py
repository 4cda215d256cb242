"""scikit-learn's 1,797 handwritten digits of 8×8 pixels (Alpaydin and Kaynak, UCI), and a small MLP."""

from importlib.metadata import distribution

import numpy as np
import torch
from torch import Tensor, nn

from engine.classifier.setup import Architecture, Recipe, TrainingSetup
from engine.classifier.task import ClassifierTask
from engine.config.catalog import ModelInfo
from engine.config.task_options import CHECKPOINTS, MODEL, RECIPE
from engine.ensemble.data import Examples

_TRAIN_SIZE = 1437
_BRIGHTEST = 16


def load() -> tuple[Examples, Examples]:
    # The file behind sklearn.datasets.load_digits, whose import alone takes over a second.
    path = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(path), delimiter=",", dtype=np.float32)
    table = table[np.random.RandomState(0).permutation(len(table))]
    examples = Examples(torch.tensor(table[:, :-1] / _BRIGHTEST), torch.tensor(table[:, -1]).long())
    return examples[:_TRAIN_SIZE], examples[_TRAIN_SIZE:]


def build() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


def pictures(inputs: Tensor) -> Tensor:
    return (inputs * 255).to(torch.uint8).view(-1, 8, 8, 1)


_MLP = Architecture(
    ModelInfo("mlp", "64 hidden units", kinds=(), lacks=("batch_norm",)),
    lambda classes, channels: build(),
    Recipe(epochs=30, batch_size=64, lr=0.2, momentum=0.9, weight_decay=5e-4),
    group_size=100,
    gpu_group_size=100,
    eval_size=20_000,
)

SETUP = TrainingSetup(
    name="digits",
    about="8×8 handwritten digits and a small MLP; no download, seconds on a CPU",
    load=load,
    build=build,
    recipe=_MLP.recipe,
    pictures=pictures,
    classes=10,
    train_size=_TRAIN_SIZE,
    group_size=_MLP.group_size,
    gpu_group_size=_MLP.gpu_group_size,
    eval_size=_MLP.eval_size,
    models=(_MLP,),
)
task = ClassifierTask.of(SETUP, default_forget="class:3", options=(MODEL, *CHECKPOINTS, *RECIPE), takes_seconds=True)
