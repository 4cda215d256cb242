"""Images stay uint8 on the device. A batch at a time, they are augmented and normalised there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

_LARGEST_SHIFT = 4


@dataclass(frozen=True)
class Pixels:
    """For each channel, on a scale from 0 to 1."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    channels_last: bool = True
    """Faster convolutions, but it breaks a model that calls `view`."""

    def normalise(self, images: Tensor) -> Tensor:
        """From images × height × width × channels to what a model takes, images × channels × height × width."""
        scale, offset = _row_constants(self, images.shape[2], images.device)
        inputs = images.flatten(2).float().mul_(scale).add_(offset).view(images.shape).permute(0, 3, 1, 2)
        return inputs if self.channels_last else inputs.contiguous()


@lru_cache(maxsize=16)
def _row_constants(pixels: Pixels, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """For a whole row of an image, which vectorises where three channels would not."""
    mean, deviation = (torch.tensor(each, device=device).repeat(width) for each in (pixels.mean, pixels.deviation))
    return 1 / (255 * deviation), -mean / deviation


def draw_moves(rngs: Sequence[np.random.Generator], count: int) -> Tensor:
    """Members × images × (top, left, flip)."""
    choices = 2 * _LARGEST_SHIFT + 1
    return torch.from_numpy(np.stack([rng.integers((choices, choices, 2), size=(count, 3)) for rng in rngs]))


def moved(images: Tensor, moves: Tensor) -> Tensor:
    """The usual random crop from a black border, and horizontal flip."""
    count, height, width, channels = images.shape
    padded = torch.nn.functional.pad(images, (0, 0, *[_LARGEST_SHIFT] * 4))
    top, left, flip = moves.unsqueeze(2).unbind(1)
    image, row, column = (torch.arange(size, device=images.device) for size in (count, height, width))
    rows = image.unsqueeze(1) * padded.shape[1] + top + row
    columns = left + torch.where(flip == 1, width - 1 - column, column)
    pixels = rows.unsqueeze(2) * padded.shape[2] + columns.unsqueeze(1)
    return padded.reshape(-1, channels).index_select(0, pixels.flatten()).view(images.shape)
