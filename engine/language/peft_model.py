"""Trains LoRA adapters on a Hugging Face model through peft's layers, which need no gradient of a whole matrix."""

from copy import deepcopy

from torch import nn

from engine.ensemble.lora import Adapters
from engine.ensemble.models import Weights
from engine.language.libraries import library


def suits_peft(blocks: nn.Module) -> bool:
    """Whether all their matrices are in linear layers.

    Others, such as state-space models, may read a layer's weight without calling the layer, which skips its adapter.
    """
    linear = nn.Linear, _transposed_linear()
    return all(
        isinstance(layer, linear) or weight.ndim < 2
        for layer in blocks.modules()
        for weight in layer.parameters(recurse=False)
    )


class PeftModel:
    """A copy of a model that holds no weights, in which peft has wrapped the layers of these matrices."""

    def __init__(self, model: nn.Module, matrices: list[str], rank: int) -> None:
        peft, layers = library("peft"), [name.removesuffix(".weight") for name in matrices]
        self._transposed = {name for name in layers if isinstance(model.get_submodule(name), _transposed_linear())}
        config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=layers, fan_in_fan_out=bool(self._transposed))
        self.model = peft.inject_adapter_in_model(config, deepcopy(model), low_cpu_mem_usage=True).eval()

    def parameters(self, weights: Weights, adapters: Adapters) -> Weights:
        """The original model's weights and its adapters, under the names that they have in the copy."""
        named = dict(weights)
        for name, adapter in adapters.items():
            layer, left, right = name.removesuffix(".weight"), adapter.left, adapter.right
            if layer in self._transposed:
                left, right = right.mT, left.mT
            named[f"{layer}.lora_B.default.weight"] = left
            named[f"{layer}.lora_A.default.weight"] = right
            named[f"{layer}.base_layer.weight"] = named.pop(name)
            if f"{layer}.bias" in named:
                named[f"{layer}.base_layer.bias"] = named.pop(f"{layer}.bias")
        return named


def _transposed_linear() -> type[nn.Module]:
    """GPT-2's linear layer, whose weight is inputs × outputs."""
    return library("transformers.pytorch_utils").Conv1D
