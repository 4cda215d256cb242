"""Which number format the models compute in."""

from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from engine.tasks import Task


def resolve(asked: str, task: "Task", device: torch.device) -> str:
    """`float32` or `bfloat16`, from either of these or `auto`."""
    return "float32" if asked == "auto" else asked
