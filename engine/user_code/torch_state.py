"""The global settings of torch that a user's code may leave changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_DEVICES = ("cpu", "cuda")


class TorchState:
    """The settings as they are when it is made."""

    def __init__(self) -> None:
        self._autocast = {kind: (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in _DEVICES}
        self._nesting = _autocast_nesting()
        self._dtype, self._device = torch.get_default_dtype(), torch.get_default_device()
        self._threads, self._has_gradients = torch.get_num_threads(), torch.is_grad_enabled()
        self._hooks = [(hooks, dict(hooks)) for hooks in _global_hooks()]

    def restore(self) -> None:
        for kind, (is_enabled, dtype) in self._autocast.items():
            torch.set_autocast_enabled(kind, is_enabled)
            torch.set_autocast_dtype(kind, dtype)
        while (nesting := _autocast_nesting()) != self._nesting:
            if nesting > self._nesting:
                torch.autocast_decrement_nesting()
            else:
                torch.autocast_increment_nesting()
        torch.clear_autocast_cache()
        torch.set_default_dtype(self._dtype)
        if torch.get_default_device() != self._device:
            torch.set_default_device(None if self._device.type == "cpu" else self._device)
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)
        torch.set_grad_enabled(self._has_gradients)
        for hooks, kept in self._hooks:
            hooks.clear()
            hooks.update(kept)


@contextmanager
def restoring_torch() -> Iterator[None]:
    before = TorchState()
    try:
        yield
    finally:
        before.restore()


def stay_on_the_cpu() -> None:
    """Where there is no GPU, `.cuda()` would raise. It then leaves a tensor or a model where it is."""
    if not torch.cuda.is_available():
        torch.Tensor.cuda = lambda tensor, *_, **__: tensor  # type: ignore[method-assign,assignment]


def _autocast_nesting() -> int:
    """Autocast keeps its casts of the weights until this falls to 0."""
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _global_hooks() -> list[dict[Any, Any]]:
    """torch has no public way to list them."""
    found = vars(torch.nn.modules.module).items()
    return [hooks for name, hooks in found if name.startswith("_global_") and isinstance(hooks, dict)]
