"""Trains a model with a user's loss of a forget and a retain batch."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, repeat
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from engine.ensemble.models import Meter
from engine.errors import InputError

Optimiser = Callable[[list[Tensor], float, float], torch.optim.Optimizer]
"""Takes the parameters, the learning rate and the weight decay."""


def adamw(parameters: list[Tensor], lr: float, weight_decay: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameters, lr, weight_decay=weight_decay, fused=True)


def train_with_loss(
    name: str,
    loss_of: Callable[..., object],
    model: nn.Module,
    forget: DataLoader[Any],
    retain: DataLoader[Any] | None,
    make_optimiser: Optimiser,
    setting: Mapping[str, Any],
    meter: Meter,
) -> nn.Module:
    """An epoch covers the forget set. The retain set's batches go on from one epoch to the next."""
    parameters: list[Tensor] = [each for each in model.parameters() if each.requires_grad]
    optimiser = make_optimiser(parameters, setting["lr"], setting["weight_decay"])
    retained: Iterator[Any] = repeat(None) if retain is None else chain.from_iterable(repeat(retain))
    steps = setting["epochs"] * len(forget)
    for step, batch in enumerate(chain.from_iterable(repeat(forget, setting["epochs"])), start=1):
        loss = loss_of(forget=batch, retain=next(retained))
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise InputError(
                f"{name} is taken for a loss, so it must return a tensor of one number that has a gradient. "
                "If it trains the model itself, name its data forget_loader and retain_loader."
            )
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        meter.report(step / steps)
    return model
