from collections.abc import Iterator
from typing import Annotated

import torch
from torch import Tensor

from engine.curvature import batch_gradients
from engine.data import integers
from engine.methods import Unlearning, method
from engine.options import (
    About,
    BatchNorm,
    BatchSize,
    Epochs,
    Momentum,
    Rate,
    WeightDecay,
)
from engine.training import (
    Pass,
    Sgd,
    alternate,
    fit,
    fit_labels,
)


@method("reference", cnn={"lr": 0.01, "batch_size": 256}, resnet={"lr": 0.013, "epochs": 10, "batch_size": 256})
def salun(
    run: Unlearning,
    lr: Rate = 0.02,
    epochs: Epochs = 5,
    batch_size: BatchSize = 64,
    momentum: Momentum = 0.9,
    weight_decay: WeightDecay = 5e-4,
    salient: Annotated[float, About("share of the weights that may change", 0, 1)] = 0.5,
    batch_norm: BatchNorm = "update",
) -> Iterator[None]:
    """Train the weights that the forget set moves most, on random labels and the retain set (arXiv 2310.12508)."""
    models = run.models
    masks = largest(batch_gradients(models, run.forget, batch_size, power=1), salient)

    class Masked(Sgd):
        def update(self, slopes: list[Tensor], lr: float) -> None:
            # Weight decay is masked too: otherwise it would move the weights that must stay.
            for slope, parameter, mask in zip(slopes, self.parameters, masks, strict=True):
                slope.add_(parameter, alpha=weight_decay).mul_(mask)
            super().update(slopes, lr)

    labels = torch.empty(len(models), len(run.forget), dtype=torch.long, device=models.device)
    passes = Pass(run.forget, fit(labels), batch_size), Pass(run.retain, fit_labels, batch_size)
    models.set_batch_norm(batch_norm)
    training = alternate(models, passes, Masked(models.parameters, lr, momentum), epochs)
    for _ in range(epochs):
        labels.copy_(integers(models.rngs, 0, run.task.classes, run.forget.labels))
        yield next(training)


def largest(slopes: list[Tensor], share: float) -> list[Tensor]:
    """Ones at each member's largest magnitudes over all its parameters, and zeros elsewhere."""
    sizes = torch.cat([slope.reshape(len(slope), -1) for slope in slopes], 1).abs()
    mask = torch.zeros_like(sizes).scatter_(1, sizes.topk(int(share * sizes.shape[1]), sorted=False).indices, 1)
    parts = mask.split([slope[0].numel() for slope in slopes], 1)
    return [part.reshape(slope.shape).contiguous() for part, slope in zip(parts, slopes, strict=True)]
