"""Marks a forget set with Gaussian noise before training, for the Gaussian Unlearning Score."""

from dataclasses import dataclass

import torch
from torch import Tensor

from engine.data import Examples

NOISE_SHARE = 0.5
"""The noise's deviation, as a share of that of the marked inputs."""


@dataclass(frozen=True)
class Marks:
    clean: Examples
    noise: Tensor
    """Standard normal, shaped like the stored inputs, as drawn: before any rounding or clipping."""

    def to(self, device: torch.device) -> "Marks":
        return Marks(self.clean.to(device), self.noise.to(device))


def mark(examples: Examples, indices: list[int]) -> Marks:
    """Changes those examples in place."""
    clean = examples[torch.tensor(indices)]
    inputs = clean.inputs.float()
    noise = torch.randn(inputs.shape, generator=torch.Generator().manual_seed(0))
    # Rounded, so that the order of a machine's sums cannot make another benchmark.
    noisy = inputs + noise * float(f"{NOISE_SHARE * inputs.double().std().item():.3g}")
    examples.inputs[indices] = noisy.round().clamp(0, 255).byte() if examples.pixels else noisy
    return Marks(clean, noise)
