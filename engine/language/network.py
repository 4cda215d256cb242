"""What the family needs of an architecture and of its tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from engine.ensemble.models import Weights
from engine.language.sequences import Tokens

EmbeddingEdit = Callable[[Tensor], Tensor]
"""Changes the input embeddings, members × sequences × tokens × width."""
KeyValueCache = dict[Any, Any]
"""The key-value cache. It starts empty, and the network fills it."""


class LanguageNetwork(ABC):
    """Holds no weights of its own. They are passed in, stacked along a leading axis."""

    template: nn.Module
    """Names the weights, and says which are tied."""
    blocks: list[str]
    """The prefix of each transformer block's weights."""
    head_names: list[str]
    context: int
    batch_tokens: int
    """For each member in a forward pass. It bounds the logits in memory."""
    end: int
    """The token that ends an answer."""

    @abstractmethod
    def encode(self, text: str, starts: bool = False) -> Tokens:
        """`starts` adds what the model expects at the start of a sequence."""

    @abstractmethod
    def decode(self, tokens: Tokens) -> str: ...

    def ask(self, question: str, answer: str) -> tuple[Tokens, Tokens]:
        """In the form that the model is trained on."""
        return self.encode(question, starts=True), [*self.encode(f" {answer}"), self.end]

    @abstractmethod
    def hidden(
        self,
        weights: Weights,
        inputs: Tensor,
        edit: EmbeddingEdit | None = None,
        block: int | None = None,
        present: Tensor | None = None,
        memory: KeyValueCache | None = None,
    ) -> Tensor:
        """What the head reads, or else that block's output, for inputs shaped members × sequences × tokens.

        Padding on the right needs no mask. `present` marks the tokens that are not padding on the left:
        sequences × (the tokens in `memory` and these).
        """

    @abstractmethod
    def head(self, weights: Weights, hidden: Tensor) -> Tensor:
        """Logits in float32, from members × positions × width."""

    @abstractmethod
    def keep(self, memory: KeyValueCache, rows: Tensor) -> None:
        """Drops the other sequences from the cache."""

    def release(self) -> None:  # noqa: B027
        """Lets go of the weights that it last ran with."""

    def matrices(self, block: int | None = None) -> list[str]:
        """Those of one block or of all. A block's last is its MLP's down-projection."""
        prefixes = tuple(self.blocks if block is None else [self.blocks[block]])
        return [name for name, each in self.template.named_parameters() if name.startswith(prefixes) and each.ndim == 2]


def positions_of(present: Tensor, count: int) -> Tensor:
    """Of the last `count` tokens, not counting the padding on the left."""
    return (present.cumsum(1) - 1).clamp(min=0)[:, -count:]
