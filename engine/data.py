"""Labelled examples that stay on the device, batched separately for each member of an ensemble."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Each field starts with the axes members × examples."""

    inputs: Tensor
    labels: Tensor
    positions: Tensor
    """Where each example stands in the `Examples` that it came from."""


@dataclass(frozen=True)
class Examples:
    inputs: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, positions: Tensor | slice) -> "Examples":
        return Examples(self.inputs[positions], self.labels[positions])

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.inputs.to(device), self.labels.to(device))

    def checksum(self) -> int:
        return zlib.crc32(self.inputs.cpu().numpy().data, zlib.crc32(self.labels.cpu().numpy().data))

    def batches(self, rngs: Sequence[np.random.Generator], size: int) -> Iterator[Batch]:
        """One epoch, in each member's own order."""
        order = torch.from_numpy(np.stack([rng.permutation(len(self)) for rng in rngs]))
        for positions in order.to(self.labels.device).split(size, dim=1):
            flat = positions.flatten()
            inputs = self.inputs.index_select(0, flat).unflatten(0, positions.shape)
            yield Batch(inputs, self.labels.index_select(0, flat).view(positions.shape), positions)
