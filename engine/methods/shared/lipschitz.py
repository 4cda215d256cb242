"""LIP and EMMN, which classifiers and CLIP share. Both work from noise, and neither reads the retain set."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from engine.config.options import About
from engine.ensemble.data import Batch, Data, Rngs, sent
from engine.ensemble.models import Ensemble
from engine.ensemble.training import Adam, Sgd, cross_entropy, finish, fit_labels, train
from engine.methods import ClassifierRun

Sigma = Annotated[float, About("deviation of the noise on the inputs", low=1e-6)]
Draws = Annotated[int, About("noisy copies of each example", 1, 10_000)]
Carry = Annotated[float, About("share of earlier gradients in a step; the authors' code never clears them", 0, 1)]
NoiseSize = Annotated[int, About("noise inputs for each class", 1, 10_000)]
NoiseRate = Annotated[float, About("learning rate for the noise", low=0)]
ForgetSteps = Annotated[int, About("steps to learn a forgotten class's noise", 0, 100_000)]
RetainSteps = Annotated[int, About("steps to learn a retained class's noise", 0, 100_000)]
NoiseRepeats = Annotated[int, About("times that each noise input appears in an epoch", 1, 10_000)]

_NOISE_PENALTY = 0.1


class Noise:
    """Each member's own standard normal numbers. There are too many to draw on the host and send to a GPU."""

    def __init__(self, rngs: Rngs, device: torch.device) -> None:
        self._device = device
        self._generators = [torch.Generator(device).manual_seed(int(rng.integers(2**63))) for rng in rngs]

    def __call__(self, shape: Sequence[int]) -> Tensor:
        """Members × shape."""
        numbers = torch.empty(len(self._generators), *shape, device=self._device)
        for row, generator in zip(numbers, self._generators, strict=True):
            row.normal_(generator=generator)
        return numbers


def lipschitz(
    function: Callable[[Tensor], Tensor],
    anchors: Sequence[Tensor],
    inputs: Tensor,
    noise: Noise,
    sigma: float,
    draws: int,
) -> Tensor:
    """For each member, Σ over examples and anchors of ‖anchor − function(x′)‖ / ‖x − x′‖, averaged over noisy x′."""
    within = tuple(range(1, inputs.ndim))
    low, high = inputs.amin(within, keepdim=True), inputs.amax(within, keepdim=True)
    outputs, distances = [], []
    with torch.no_grad():
        for _ in range(draws):
            noisy = noise(inputs.shape[1:]).mul_(sigma).add_(inputs).clamp_min_(low).clamp_max_(high)
            outputs.append(function(noisy))
            distances.append(noisy.sub_(inputs).flatten(2).norm(dim=2))
    targets, apart = torch.stack(outputs), torch.stack(distances).clamp_(min=1e-12)
    return torch.stack([((anchor - targets).norm(dim=3) / apart).mean(0).sum(1) for anchor in anchors]).sum(0)


def smooth(
    models: Ensemble,
    parameters: list[Tensor],
    data: Data,
    lr: float,
    batch_size: int,
    carry: float,
    sigma: float,
    draws: int,
) -> None:
    """LIP's one pass. The models stay in evaluation mode."""
    noise = Noise(models.rngs, models.device)

    def noisy_outputs(inputs: Tensor) -> Tensor:
        models.meter.tick()
        return models(inputs)

    def loss(models: Ensemble, batch: Batch) -> Tensor:
        return lipschitz(noisy_outputs, [models(batch.inputs)], batch.inputs, noise, sigma, draws)

    finish(train(models, data, loss, Sgd(parameters, lr, carry), 1, batch_size))


@dataclass(frozen=True)
class Learned(Data):
    """Each member's own inputs, repeated."""

    inputs: Tensor
    labels: Tensor
    repeats: int

    def __len__(self) -> int:
        return len(self.labels) * self.repeats

    @property
    def device(self) -> torch.device:
        return self.labels.device

    def batch(self, positions: Tensor, moves: Tensor | None = None) -> Batch:
        rows, members = positions % len(self.labels), torch.arange(len(positions), device=self.device).unsqueeze(1)
        return Batch(self.inputs[members, rows], self.labels[rows], positions)


def learn_noise(
    run: ClassifierRun,
    models: Ensemble,
    retained: Sequence[int],
    size: int,
    lr: float,
    forget_steps: int,
    retain_steps: int,
    repeats: int,
) -> Learned:
    """EMMN's inputs: for a forgotten class they raise the loss, and for a retained one they lower it."""
    shape, draw = run.forget.for_model(run.forget.inputs[:1]).shape[1:], Noise(models.rngs, models.device)
    classes, learned = [*run.classes, *retained], []
    for label in classes:
        noise, is_forgotten = draw((size, *shape)).requires_grad_(), label in run.classes
        labels, optimiser = torch.full(noise.shape[:2], label, device=models.device), Adam([noise], lr)
        for _ in range(forget_steps if is_forgotten else retain_steps):
            error = cross_entropy(models(noise), labels)
            optimiser.step(_NOISE_PENALTY * noise.flatten(2).square().sum(2).mean(1) - error if is_forgotten else error)
            models.meter.tick()
        learned.append(noise.detach())
    return Learned(torch.cat(learned, 1), sent(torch.tensor(classes).repeat_interleave(size), models.device), repeats)


def fit_noise(models: Ensemble, noise: Learned, lr: float, epochs: int, batch_size: int) -> Iterator[None]:
    return train(models, noise, fit_labels, Adam(models.parameters, lr), epochs, batch_size)
