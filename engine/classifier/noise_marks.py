"""Marks a forget set with Gaussian noise before training, for the Gaussian Unlearning Score."""

from dataclasses import dataclass

import torch
from torch import Tensor

from engine.ensemble.data import Examples

# The noise's deviation is a share of that of the marked inputs. Small inputs need more before a model remembers it.
_LEAST_SHARE = 0.5
_LEAST_LENGTH = 16


@dataclass(frozen=True)
class Marks:
    """The forget examples before noise was added to them, and that noise."""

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
    share = max(_LEAST_SHARE, _LEAST_LENGTH / inputs[0].numel() ** 0.5)
    # Rounded, so that the order of a machine's sums cannot make another benchmark.
    noisy = inputs + noise * float(f"{share * inputs.double().std().item():.3g}")
    examples.inputs[indices] = noisy.round().clamp(0, 255).byte() if examples.pixels else noisy
    return Marks(clean, noise)
