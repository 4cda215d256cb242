"""One CLIP's weights, seen through each of its functions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from engine.clip.network import IMAGE, PROMPTS_AT_ONCE, ClipFunction, ClipNetwork
from engine.ensemble.models import Ensemble, Weights

_SCALE = 100


def zero_shot(images: Tensor, texts: Tensor) -> Tensor:
    """Logits, from embeddings."""
    return _SCALE * normalize(images, dim=-1) @ normalize(texts, dim=-1).mT


class Towers:
    """Each function is an ensemble of one member, and all share the weights of `models`."""

    def __init__(self, network: ClipNetwork, models: Ensemble) -> None:
        self.network, self.models = network, models
        self.images, self.texts, self.trunk, self.head = map(
            self.function_of, (network.images, network.texts, network.trunk, network.head)
        )

    def function_of(self, function: Callable[[Tensor], Tensor]) -> Ensemble:
        trainable = self.models.trainable
        made = replace(self.models, template=ClipFunction(self.network.clip, function))
        made.train_only(trainable)  # A new ensemble thaws the weights.
        return made

    def embed(self, texts: Sequence[str]) -> Tensor:
        return self.texts(self.network.tokens(texts)[None])[0]

    def named(self, prefix: str) -> Weights:
        """The trainable weights whose names start so."""
        return {name: weight for name, weight in self.models.trainable.items() if name.startswith(prefix)}

    def changed(self) -> set[str]:
        """Which of `trunk`, `head` and `text` differ from the pretrained ones."""
        parts = set()
        for name, original in self.models.template.state_dict().items():
            part = "trunk" if name.startswith(IMAGE) else "text"
            if name.startswith(self.network.head_prefix):
                part = "head"
            if part not in parts and not torch.equal(self.models.weights[name][0], original):
                parts.add(part)
        return parts


class ReturnedClip(Ensemble):
    """A user's model that its weights do not describe, such as one with adapters or hooks. It is its own towers."""

    def __init__(self, model: Any, weights: Weights, network: ClipNetwork, replaced: Ensemble) -> None:
        self.template, self.weights, self.rngs, self.meter = model, weights, replaced.rngs, replaced.meter
        self._model, self._network = model, network

    def images(self, inputs: Tensor) -> Tensor:
        return self._model.encode_image(inputs[0].contiguous())[None]

    def embed(self, texts: Sequence[str]) -> Tensor:
        tokens = self._network.tokenizer(list(texts)).to(self.device)
        return torch.cat([self._model.encode_text(part) for part in tokens.split(PROMPTS_AT_ONCE)])

    def changed(self) -> set[str]:
        return {"trunk", "text"}
