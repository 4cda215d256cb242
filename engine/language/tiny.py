"""A transformer of a few thousand weights over whole words, written for stacked weights."""

import re
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, layer_norm

from engine.ensemble.models import Weights
from engine.language.network import EmbeddingEdit, KeyValueCache, LanguageNetwork, positions_of
from engine.language.sequences import Tokens

_WIDTH, _BLOCKS, _CONTEXT = 32, 2, 16
_WORD = re.compile(r"[\w']+|\S")


class TinyTransformer(LanguageNetwork):
    """Pre-norm, with one attention head, and no biases or gains."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._words = list(dict.fromkeys([".", *(word for text in texts for word in _WORD.findall(text))]))
        self._numbers = {word: number for number, word in enumerate(self._words)}
        self.end, self.context, self.batch_tokens = 0, _CONTEXT, 256
        self.blocks, self.head_names = [f"block{at}_" for at in range(_BLOCKS)], ["head"]
        self.template = self.build()

    def build(self) -> nn.Module:
        shapes = {"words": (len(self._words), _WIDTH), "places": (_CONTEXT, _WIDTH), "head": (_WIDTH, len(self._words))}
        inner = {"qkv": (1, 3), "out": (1, 1), "up": (1, 2), "down": (2, 1)}
        for block in self.blocks:
            shapes |= {block + name: (rows * _WIDTH, columns * _WIDTH) for name, (rows, columns) in inner.items()}
        module = nn.Module()
        for name, shape in shapes.items():
            module.register_parameter(name, nn.Parameter(torch.randn(shape) * 0.1))
        return module

    def encode(self, text: str, starts: bool = False) -> Tokens:
        return [self._numbers[word] for word in _WORD.findall(text)]

    def decode(self, tokens: Tokens) -> str:
        return "".join(" " * word[0].isalnum() + word for word in map(self._words.__getitem__, tokens))

    def hidden(
        self,
        weights: Weights,
        inputs: Tensor,
        edit: EmbeddingEdit | None = None,
        block: int | None = None,
        present: Tensor | None = None,
        memory: KeyValueCache | None = None,
    ) -> Tensor:
        members, rows, count = inputs.shape
        offsets = len(self._words) * torch.arange(members, device=inputs.device).view(-1, 1, 1)
        state = embedding(inputs + offsets, weights["words"].flatten(0, 1))
        state = edit(state) if edit else state
        seen = count if present is None else present.shape[1]
        allowed = torch.ones(count, seen, dtype=torch.bool, device=inputs.device).tril(seen - count)
        if present is None:
            state = state + weights["places"][:, None, :count]
        else:
            state = state + weights["places"][:, positions_of(present, count).clamp(max=_CONTEXT - 1)]
            allowed = allowed & present.unsqueeze(1)
        state, bias = state.flatten(1, 2), torch.where(allowed, 0.0, -1e9)
        for name in self.blocks[: None if block is None else block + 1]:
            query, key, value = (_norm(state) @ weights[f"{name}qkv"]).unflatten(1, (rows, count)).chunk(3, -1)
            if memory is not None:
                if name in memory:
                    key, value = (torch.cat(pair, 2) for pair in zip(memory[name], (key, value), strict=True))
                memory[name] = key, value
            attended = (query @ key.mT).mul(_WIDTH**-0.5).add(bias).softmax(-1) @ value
            state = state.baddbmm(attended.flatten(1, 2), weights[f"{name}out"])
            state = state.baddbmm((_norm(state) @ weights[f"{name}up"]).relu(), weights[f"{name}down"])
        return (_norm(state) if block is None else state).unflatten(1, (rows, count))

    def head(self, weights: Weights, hidden: Tensor) -> Tensor:
        return hidden @ weights["head"]

    def keep(self, memory: KeyValueCache, rows: Tensor) -> None:
        memory.update({name: (key[:, rows], value[:, rows]) for name, (key, value) in memory.items()})


def _norm(state: Tensor) -> Tensor:
    return layer_norm(state, (_WIDTH,))
