"""A group of language models, with their weights stacked as in any ensemble."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from engine.ensemble.models import Ensemble, Weights
from engine.language.network import EmbeddingEdit, KeyValueCache, LanguageNetwork
from engine.language.sequences import Sequences, TokenBatch


class LanguageModels(Ensemble):
    def __init__(self, network: LanguageNetwork, weights: Weights, rngs: list[np.random.Generator]) -> None:
        network.release()
        super().__init__(network.template, weights, rngs)
        self.network = network
        self.adapters: dict[str, tuple[Tensor, Tensor]] = {}
        self.guard: Callable[[Tensor, Tensor], EmbeddingEdit] | None = None
        """At inference, gives an edit for the inputs, knowing which of them are the prompt."""
        self.rival: tuple[Weights, Callable[[Tensor, Tensor], Tensor]] | None = None
        """At inference, other models, and how to combine our logits with theirs."""

    @property
    def current(self) -> Weights:
        """With the adapters added."""
        return self.weights | {
            name: self.weights[name] + (left @ right).to(self.weights[name].dtype)
            for name, (left, right) in self.adapters.items()
        }

    @torch.no_grad()
    def member(self, position: int) -> Weights:
        return {name: weight[position].detach().to("cpu", copy=True) for name, weight in self.current.items()}

    @torch.no_grad()
    def snapshot(self) -> Weights:
        """In main memory, so that the device holds one copy of the model."""
        current = self.current
        return {name: current[name].detach().to("cpu", copy=True) for name in self._names}

    @torch.no_grad()
    def restore(self, weights: Weights) -> None:
        for name in self._names:
            self.weights[name].copy_(weights[name])

    @contextmanager
    def training(self, only: Collection[str] | None = None, rank: int = 0) -> Iterator[list[Tensor]]:
        """Gives what to optimise: the weights, or with a rank, LoRA adapters that are merged at the end."""
        before = self.trainable
        self.train_only([] if rank else before if only is None else only)
        for name in self.network.matrices() if rank else ():
            _, rows, columns = self.weights[name].shape
            left = self.normal(rows, rank) * rows**-0.5
            self.adapters[name] = left.requires_grad_(), left.new_zeros(len(self), rank, columns).requires_grad_()
        try:
            yield [half for pair in self.adapters.values() for half in pair] or self.parameters
        finally:
            with torch.no_grad():
                for name, (left, right) in self.adapters.items():
                    self.weights[name] += left @ right
            self.adapters = {}
            for weight in before.values():
                weight.requires_grad_().grad = None

    def normal(self, *shape: int) -> Tensor:
        """Members × shape, from each member's own generator."""
        return torch.from_numpy(np.stack([rng.standard_normal(shape, np.float32) for rng in self.rngs])).to(self.device)

    def batches(self, data: Sequences) -> Iterator[TokenBatch]:
        for batch in data.in_order(len(self), self.network.batch_tokens, self.device):
            yield batch
            self.meter.tick()

    def states(self, batch: TokenBatch, edit: EmbeddingEdit | None = None, block: int | None = None) -> Tensor:
        """At the scored positions."""
        self.meter.passes += (int(batch.is_real[0].sum()) + int(batch.is_prompt[0, :, 1:].sum())) * (
            3 if torch.is_grad_enabled() else 1
        )
        return picked(self.network.hidden(self.current, batch.inputs, edit, block).flatten(1, 2), batch.at)

    def logits(self, batch: TokenBatch, edit: EmbeddingEdit | None = None) -> Tensor:
        return self.network.head(self.weights, self.states(batch, edit))

    @torch.no_grad()
    def infer(
        self,
        inputs: Tensor,
        at: Tensor,
        is_prompt: Tensor | None,
        present: Tensor | None = None,
        memory: KeyValueCache | None = None,
    ) -> Tensor:
        """The logits that a user of the models would get. `is_prompt` is None for generated tokens."""
        edit = self.guard(inputs, is_prompt) if self.guard and is_prompt is not None else None

        def read(weights: Weights, side: str) -> Tensor:
            own = None if memory is None else memory.setdefault(side, {})
            hidden = self.network.hidden(weights, inputs, edit, None, present, own)
            return self.network.head(weights, picked(hidden.flatten(1, 2), at))

        logits = read(self.current, "ours")
        return self.rival[1](logits, read(self.rival[0], "theirs")) if self.rival else logits


def picked(states: Tensor, at: Tensor) -> Tensor:
    """Each member's own positions, from members × positions × width."""
    return states.gather(1, at.to(states.device).unsqueeze(2).expand(-1, -1, states.shape[2]))
