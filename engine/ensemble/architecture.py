"""What can be told about a model by looking at its modules."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from engine.errors import InputError

BATCH_NORM = nn.modules.batchnorm._BatchNorm

_ELEMENTWISE = (nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh)
_STACKABLE = (
    *_ELEMENTWISE,
    *(nn.Sequential, nn.Identity, nn.Flatten, nn.Linear, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d),
    *(nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d),
)
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model", "net")
_WRAPPER_PREFIX = re.compile(r"(model|module|_orig_mod)\.")


class Stackable(nn.Module):
    """A module that draws no random numbers and works under `torch.func.vmap`."""


class ConvNet(nn.Sequential, Stackable):
    """A network that `engine.ensemble.convnet` can run.

    Each convolution has no bias, and the next module is its batch norm. No other layer mixes channels until the
    one linear layer, which is at the top level. Adaptive pooling is to a side of 1 or 2.
    """


def is_perceptron(model: nn.Module) -> bool:
    return has_perceptron_layers(model) and not is_patched(model)


def has_perceptron_layers(model: nn.Module) -> bool:
    return type(model) is nn.Sequential and all(type(layer) in (nn.Linear, *_ELEMENTWISE) for layer in model)


def is_patched(model: nn.Module) -> bool:
    """Whether a layer has a hook or a replaced forward pass, which only calling that layer honours."""
    return any(
        layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or "forward" in vars(layer)
        for layer in model.modules()
    )


def is_stackable(model: nn.Module) -> bool:
    return all(type(module) in _STACKABLE or isinstance(module, Stackable) for module in model.modules())


def has_convolutions(model: nn.Module) -> bool:
    return any(isinstance(module, nn.Conv2d) for module in model.modules())


def head_name(model: nn.Module) -> str | None:
    """The last linear layer."""
    return next((name for name, each in reversed([*model.named_modules()]) if isinstance(each, nn.Linear)), None)


def last_layers(model: nn.Module, count: int, prefix: str = "") -> list[str]:
    """Their names in the state dict. A layer is a top-level module with parameters; wrappers are looked through."""
    layers = [(f"{prefix}{name}.", child) for name, child in model.named_children() if list(child.parameters())]
    if len(layers) == 1:
        return last_layers(layers[0][1], count, layers[0][0])
    if count >= len(layers):
        return list(model.state_dict(prefix=prefix))
    return [name for start, layer in layers[-count:] for name in layer.state_dict(prefix=start)]


def fitting_weights(model: nn.Module, saved: Mapping[Any, Any], what: str) -> dict[str, Tensor]:
    """The model's state dict, out of a checkpoint that may nest it, and without the prefixes that wrappers add."""
    weights = next((saved[key] for key in _CHECKPOINT_KEYS if isinstance(saved.get(key), Mapping)), saved)
    if not all(isinstance(name, str) and isinstance(each, Tensor) for name, each in weights.items()):
        raise InputError(f"{what} is not a state dict.")
    expected = model.state_dict()
    while weights and weights.keys() != expected.keys() and all(map(_WRAPPER_PREFIX.match, weights)):
        weights = {name.partition(".")[2]: weight for name, weight in weights.items()}
    _check_fits(expected, weights, what)
    return {name: weights[name].detach().to(like.dtype).contiguous() for name, like in expected.items()}


def _check_fits(expected: Mapping[str, Tensor], weights: Mapping[str, Tensor], what: str) -> None:
    for name, tensor in expected.items():
        if name not in weights:
            raise InputError(f"{what} does not fit this task's model: it lacks {name}.")
        if weights[name].shape != tensor.shape:
            shapes = f"{tuple(weights[name].shape)}, not {tuple(tensor.shape)}"
            raise InputError(f"{what} does not fit this task's model: {name} has shape {shapes}.")
    if extra := sorted(weights.keys() - expected.keys()):
        raise InputError(f"{what} does not fit this task's model, which has no {extra[0]}.")
