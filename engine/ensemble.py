"""A group of models of one architecture, with their weights stacked along a leading axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

Weights = dict[str, Tensor]

_ELEMENTWISE = (nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh)


class Stream(IntEnum):
    """Who draws the random numbers. No two streams share a seed."""

    ORIGINALS = 0
    ORACLES = 1
    METHOD = 2


def member_rngs(stream: Stream, members: Sequence[int], draw: int, seed: int = 0) -> list[np.random.Generator]:
    return [np.random.default_rng([stream, draw, seed, member]) for member in members]


@dataclass
class Meter:
    """Counts the work done on one member, and reports how much of the training is done."""

    report: Callable[[float], None] = lambda share: None
    passes: int = 0
    """Examples sent forward; a backward pass counts as two more."""


@dataclass
class Ensemble:
    """Members share nothing: each has its own weights, batch-norm statistics and random generator."""

    template: nn.Module
    weights: Weights
    rngs: list[np.random.Generator]
    meter: Meter = field(default_factory=Meter)

    def __post_init__(self) -> None:
        for name, parameter in self.template.named_parameters():
            self.weights[name].requires_grad_(parameter.requires_grad)
        self._is_perceptron = type(self.template) is nn.Sequential and all(
            type(layer) is nn.Linear or type(layer) in _ELEMENTWISE for layer in self.template
        )

    def __len__(self) -> int:
        return len(self.rngs)

    @property
    def parameters(self) -> list[Tensor]:
        return [weight for weight in self.weights.values() if weight.requires_grad]

    @property
    def device(self) -> torch.device:
        return next(iter(self.weights.values())).device

    def member(self, position: int) -> Weights:
        """One member's ordinary state dict."""
        return {name: weight[position].detach().to("cpu", copy=True) for name, weight in self.weights.items()}

    @torch.no_grad()
    def load(self, members: Sequence[Weights]) -> None:
        for name, weight in self.weights.items():
            weight.copy_(torch.stack([member[name] for member in members]))

    def __call__(self, inputs: Tensor, train: bool = False) -> Tensor:
        """Logits, members × examples × classes, for inputs shaped members × examples × ...."""
        self.meter.passes += inputs.shape[1] * (3 if torch.is_grad_enabled() else 1)
        if self._is_perceptron and inputs.ndim == 3:
            return self._perceptron(inputs)
        self.template.train(train)
        if len(self) == 1:
            alone = {name: weight[0] for name, weight in self.weights.items()}
            return functional_call(self.template, alone, inputs[0]).unsqueeze(0)
        return vmap(lambda weights, x: functional_call(self.template, weights, x))(self.weights, inputs)

    def _perceptron(self, inputs: Tensor) -> Tensor:
        """Batched products with examples as columns, which halves the time that vmap takes."""
        columns = inputs.mT
        for name, layer in self.template._modules.items():
            assert layer is not None
            if not isinstance(layer, nn.Linear):
                columns = layer(columns)
            elif layer.bias is None:
                columns = self.weights[f"{name}.weight"].bmm(columns)
            else:
                bias = self.weights[f"{name}.bias"].unsqueeze(2)
                columns = bias.baddbmm(self.weights[f"{name}.weight"], columns)
        return columns.mT


def initial_weights(build: Callable[[], nn.Module], rngs: Sequence[np.random.Generator]) -> list[Weights]:
    """Freshly initialised members. They are made on the CPU, so that every device starts alike."""
    members = []
    with torch.random.fork_rng(devices=[]):
        for rng in rngs:
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            members.append(dict(build().state_dict()))
    return members


def stack(members: Sequence[Weights], device: torch.device) -> Weights:
    return {name: torch.stack([member[name] for member in members]).to(device) for name in members[0]}
