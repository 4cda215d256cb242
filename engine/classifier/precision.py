"""Which number format the models compute in."""

import torch

from engine.ensemble.architecture import ConvNet
from engine.errors import InputError
from engine.tasks import Task


def resolve(asked: str, task: Task, device: torch.device) -> str:
    """`float32` or `bfloat16`, from either of these or `auto`.

    `auto` keeps float32 where bfloat16 gains nothing (a CPU, a perceptron), where its effect is not known (a user's
    model), and where the oracles' margins were computed by others.
    """
    is_native = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    if asked == "bfloat16" and device.type == "cuda" and not is_native:
        raise InputError(f"{torch.cuda.get_device_name(device)} has no bfloat16. Use --precision float32 or auto.")
    if asked != "auto":
        return asked
    return "bfloat16" if is_native and not task.is_published and isinstance(task.build(), ConvNet) else "float32"
