"""Labelled examples that stay on the device, batched separately for each member of an ensemble."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from engine.ensemble.pixels import Pixels, draw_moves, moved

Rngs = Sequence[np.random.Generator]


@dataclass(frozen=True)
class Batch:
    """Each field starts with the axes members × examples."""

    inputs: Tensor
    labels: Tensor
    positions: Tensor
    """Where each example stands in the data that it came from."""

    def of(self, values: Tensor) -> Tensor:
        """This batch's part of values that are kept for each member and example."""
        members = torch.arange(len(values), device=values.device).unsqueeze(1)
        rows = (self.positions + members * values.shape[1]).flatten()
        return values.flatten(0, 1).index_select(0, rows).unflatten(0, self.positions.shape)


def sent(values: Tensor | np.ndarray, device: torch.device) -> Tensor:
    """On the device. An ordinary copy would first wait for all the work that a GPU has queued."""
    return torch.as_tensor(values).to(device, non_blocking=device.type != "cpu")


class Data(ABC):
    """Anything that gives each member of an ensemble its own batches."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @abstractmethod
    def batch(self, positions: Tensor, moves: Tensor | None = None) -> Batch:
        """`positions` are members × examples, and `moves` augment them."""

    def batches(self, rngs: Rngs, size: int, augment: bool = False, even: bool = False) -> Iterator[Batch]:
        """One epoch, in each member's own order. `even` shares the examples out, so that no batch is a small rest."""
        order = sent(np.stack([rng.permutation(len(self)) for rng in rngs]), self.device)
        moves = sent(draw_moves(rngs, len(self)), self.device) if augment else None
        count = -(-len(self) // size)
        for start, end in pairwise(at * len(self) // count if even else at * size for at in range(count + 1)):
            part = slice(start, end)
            yield self.batch(order[:, part], None if moves is None else moves[:, part])

    def in_order(self, members: int, size: int) -> Iterator[Batch]:
        for positions in torch.arange(len(self), device=self.device).split(size):
            yield self.batch(positions.expand(members, -1))


@dataclass(frozen=True)
class Examples(Data):
    """Inputs with their labels, on one device and shared by all the members."""

    inputs: Tensor
    """What a model takes or, with `pixels`, uint8 images: examples × height × width × channels."""
    labels: Tensor
    pixels: Pixels | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, positions: Tensor | slice) -> "Examples":
        return Examples(self.inputs[positions], self.labels[positions], self.pixels)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(torch.cat([self.inputs, other.inputs]), torch.cat([self.labels, other.labels]), self.pixels)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.inputs.to(device), self.labels.to(device), self.pixels)

    def checksum(self) -> int:
        checksum = zlib.crc32(repr((tuple(self.inputs.shape), self.pixels)).encode())
        for part in (self.labels, self.inputs):
            checksum = zlib.crc32(part.cpu().contiguous().numpy().data, checksum)
        return checksum

    def for_model(self, stored: Tensor) -> Tensor:
        return self.pixels.normalise(stored) if self.pixels else stored

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The darkest and the brightest input, as a model sees them."""
        if self.pixels:
            black = torch.zeros_like(self.inputs[:1])
            return self.for_model(black), self.for_model(black + 255)
        return self.inputs.min(), self.inputs.max()

    def batch(self, positions: Tensor, moves: Tensor | None = None) -> Batch:
        flat = positions.flatten()
        stored = self.inputs.index_select(0, flat)
        if moves is not None:
            stored = moved(stored, moves.flatten(0, 1))
        inputs = self.for_model(stored).unflatten(0, positions.shape)
        return Batch(inputs, self.labels.index_select(0, flat).view(positions.shape), positions)

    def in_order(self, members: int, size: int) -> Iterator[Batch]:
        """The members share one copy of each batch."""
        for start in range(0, len(self), size):
            part = self[start : start + size]
            positions = torch.arange(start, start + len(part), device=self.device)
            fields = self.for_model(part.inputs), part.labels, positions
            yield Batch(*(field.expand(members, *field.shape) for field in fields))


@dataclass(frozen=True)
class Subsets(Data):
    """Each member's own choice of examples."""

    examples: Examples
    chosen: Tensor
    """Members × positions in `examples`."""

    def __len__(self) -> int:
        return self.chosen.shape[1]

    @property
    def device(self) -> torch.device:
        return self.examples.device

    def batch(self, positions: Tensor, moves: Tensor | None = None) -> Batch:
        return replace(self.examples.batch(self.chosen.gather(1, positions), moves), positions=positions)


def choose(rngs: Rngs, among: int, count: int, device: torch.device) -> Tensor:
    """For each member, up to `count` different positions."""
    return sent(np.stack([rng.permutation(among)[:count] for rng in rngs]), device)


def normal(rngs: Rngs, like: Tensor) -> Tensor:
    """Each member's own standard normal numbers. They are drawn on the CPU, so every device gets the same."""
    return _drawn([torch.randn(like.shape[1:], generator=each) for each in _generators(rngs)], like)


def uniform(rngs: Rngs, like: Tensor) -> Tensor:
    """Each member's own numbers from 0 to 1."""
    return _drawn([torch.rand(like.shape[1:], generator=each) for each in _generators(rngs)], like)


def integers(rngs: Rngs, low: int, high: int, like: Tensor) -> Tensor:
    """For each member, one number for each of `like`. `high` is left out."""
    return sent(np.stack([rng.integers(low, high, len(like)) for rng in rngs]), like.device)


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


def _generators(rngs: Rngs) -> list[torch.Generator]:
    return [torch.Generator().manual_seed(int(rng.integers(2**63))) for rng in rngs]


def _drawn(members: list[Tensor], like: Tensor) -> Tensor:
    return sent(torch.stack(members), like.device)
