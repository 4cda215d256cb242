"""What a precision means to torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from engine.ensemble.architecture import head_name

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def set_kernels(precision: str) -> None:
    """Deterministic kernels, and no TF32 in place of float32. These settings are global, and a user's code may
    change them. A bfloat16 run leaves TF32 to the convolutions that it does not cast, as torch does by default.
    """
    cudnn = torch.backends.cudnn
    cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32 = True, False, precision != "float32"
    torch.set_float32_matmul_precision("highest")


@contextmanager
def autocast(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Within, any model computes in bfloat16, but for its last linear layer."""

    def in_float32(layer: nn.Module, arguments: tuple[Tensor, ...], _: Tensor) -> Tensor:
        with torch.autocast(device.type, enabled=False):
            return layer.forward(arguments[0].float())

    head = head_name(model)
    # Without a head, the hook goes on a module that nothing calls.
    hook = (nn.Identity() if head is None else model.get_submodule(head)).register_forward_hook(in_float32)
    with hook, torch.autocast(device.type, torch.bfloat16):
        yield
