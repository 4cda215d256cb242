"""What a user's method returns, in a form that can be scored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from engine.ensemble.architecture import fitting_weights, head_name
from engine.ensemble.models import Ensemble, Weights, seeded_for_evaluation
from engine.errors import InputError
from engine.scoring.klom import are_probabilities

_NOT_COMPARED = ("training", "_parameters", "_modules", "_is_torch_compile")
_PLAIN = (bool, int, float, str, type(None), torch.dtype, torch.device)


def take_result(models: Ensemble, returned: object, sample: Tensor, classes: int, name: str) -> None:
    """Puts it in place of the only member of `models`. `sample` is a few inputs."""
    what = f"The model from {name}"
    model = weights_or_model(returned, models.template, name)
    if not isinstance(model, nn.Module):
        models.load([model])
        return
    models.replacement = ReturnedModel(model.to(models.device).float().eval(), models)
    with torch.no_grad():
        logits = model(_own_copy(sample))
    if getattr(logits, "shape", None) != (len(sample), classes):
        found = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        raise InputError(f"{what} must give logits of shape ({len(sample)}, {classes}) here, not {found}.")
    if are_probabilities(logits):
        raise InputError(f"{what} gives probabilities, and margins need logits. Leave out its last softmax.")


def weights_or_model(returned: object, template: nn.Module, name: str) -> Weights | nn.Module:
    """Weights for the template if they describe what was returned, and else the model."""
    if isinstance(returned, Mapping):
        try:
            return fitting_weights(template, returned, f"The model from {name}")
        except InputError as misfit:
            raise InputError(f"{misfit} If it changed more than weights, return the model itself.") from None
    if not isinstance(returned, nn.Module):
        raise InputError(
            f"{name} returned a {type(returned).__name__}. Return the model, or None if it changed in place."
        )
    model = _unwrapped(returned)
    return model.state_dict() if differs_only_in_weights(model, template) else model


def stacked_state(model: nn.Module) -> Weights:
    """Its weights, as those of an ensemble of one member."""
    return {name: each.unsqueeze(0) for name, each in model.state_dict().items() if isinstance(each, Tensor)}


class ReturnedModel(Ensemble):
    """One model that its weights do not describe, such as one with a hook or a wrapper. It is called as it is."""

    def __init__(self, model: nn.Module, replaced: Ensemble) -> None:
        self.template, self.rngs, self.meter = model, replaced.rngs, replaced.meter
        self.precision, self.is_perceptron, self.is_convnet = "float32", False, False
        self._replaced = replaced
        self._changes: Weights = {}
        self.weights = stacked_state(model)

    @property
    def device(self) -> torch.device:
        return self._replaced.device

    def with_weights(self, weights: Weights) -> "ReturnedModel":
        changed = ReturnedModel(self.template, self._replaced)
        changed._changes = self._changes | weights
        return changed

    def _forward(self, inputs: Tensor, train: bool, features: bool) -> Sequence[Tensor]:
        seen: list[Tensor] = []
        with seeded_for_evaluation(self.device), self._changed():
            if not features:
                return [self.template(_own_copy(inputs[0])).float().unsqueeze(0)]
            with self._head_layer().register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
                logits = self.template(_own_copy(inputs[0]))
        return [each.float().unsqueeze(0) for each in (logits, seen[-1])]

    def _head_layer(self) -> nn.Module:
        name = head_name(self.template)
        if name is None or f"{name}.weight".lstrip(".") not in self.weights:
            raise InputError("This metric needs a model whose last nn.Linear gives the logits, with a plain weight.")
        return self.template.get_submodule(name)

    @contextmanager
    def _changed(self) -> Iterator[None]:
        kept = {name: self.weights[name].clone() for name in self._changes}
        try:
            for name, weight in self._changes.items():
                self.weights[name].copy_(weight)
            yield
        finally:
            for name, weight in kept.items():
                self.weights[name].copy_(weight)


def differs_only_in_weights(model: nn.Module, template: nn.Module) -> bool:
    """False wherever that cannot be shown."""
    layers, expected = (
        list(model.named_modules(remove_duplicate=False)),
        dict(template.named_modules(remove_duplicate=False)),
    )
    return (
        [name for name, _ in layers] == list(expected)
        and all(_same_layer(layer, expected[name]) for name, layer in layers)
        and len(list(model.parameters())) == len(list(template.parameters()))
        and _kinds(model) == _kinds(template)
    )


def _kinds(model: nn.Module) -> dict[str, object]:
    state = model.state_dict().items()
    return {name: (type(each), getattr(each, "shape", None), getattr(each, "dtype", None)) for name, each in state}


def _same_layer(layer: nn.Module, expected: nn.Module) -> bool:
    return type(layer) is type(expected) and _same(_attributes(layer), _attributes(expected))


def _attributes(layer: nn.Module) -> dict[str, Any]:
    """Hooks and buffers outside the state dict are among them."""
    attributes = {name: each for name, each in vars(layer).items() if name not in _NOT_COMPARED}
    attributes["_buffers"] = {name: layer._buffers[name] for name in layer._non_persistent_buffers_set}
    return attributes


def _same(value: Any, expected: Any) -> bool:
    if type(value) is not type(expected):
        return False
    if isinstance(value, dict):
        return value.keys() == expected.keys() and all(_same(value[key], expected[key]) for key in value)
    if isinstance(value, list | tuple):
        return len(value) == len(expected) and all(map(_same, value, expected))
    if isinstance(value, Tensor):
        return value.device == expected.device and torch.equal(value, expected)
    if isinstance(value, (*_PLAIN, set)):
        return value == expected
    if hasattr(value, "to_diff_dict"):  # A configuration of transformers.
        return value.to_dict() == expected.to_dict()
    return value is expected


def _unwrapped(model: nn.Module) -> nn.Module:
    """Without the wrappers that change only where and how fast it runs."""
    while True:
        is_parallel = type(model) in (nn.DataParallel, nn.parallel.DistributedDataParallel)
        inner = model._modules.get("module" if is_parallel else "_orig_mod")  # The second is torch.compile's.
        if inner is None or model._forward_hooks or model._forward_pre_hooks:
            return model
        model = inner


def _own_copy(inputs: Tensor) -> Tensor:
    """Laid out as the loaders' batches are. The model may change it."""
    return inputs.clone(memory_format=torch.contiguous_format)
