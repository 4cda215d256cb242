from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from engine.data import Batch
from engine.ensemble import Ensemble
from engine.methods import Unlearning, method
from engine.options import BatchSize, Epochs, Momentum, Rate
from engine.training import Sgd, cross_entropy, train


@method("reconstruction")
def random_labels(
    run: Unlearning,
    lr: Rate = 0.002,
    epochs: Epochs = 5,
    batch_size: BatchSize = 64,
    momentum: Momentum = 0.9,
) -> Iterator[None]:
    """Train on the forget set with random wrong labels (a baseline of Boundary Unlearning, arXiv 2303.11570).

    That paper released no code for it. Here each member draws its wrong labels once, before the first epoch.
    """
    classes = run.task.classes
    shifts = np.stack([rng.integers(1, classes, len(run.forget)) for rng in run.models.rngs])
    wrong = (run.forget.labels + torch.from_numpy(shifts).to(run.forget.labels.device)) % classes

    def loss(models: Ensemble, batch: Batch) -> Tensor:
        return cross_entropy(models(batch.inputs, train=True), wrong.gather(1, batch.positions))

    yield from train(run.models, run.forget, loss, Sgd(run.models.parameters, lr, momentum), epochs, batch_size)
