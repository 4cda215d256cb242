"""What a CLIP method works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.classifier.run import LabelledRun
from engine.clip.towers import Towers, zero_shot
from engine.ensemble.data import Examples
from engine.ensemble.models import Ensemble


@dataclass(frozen=True, kw_only=True)
class ClipRun(LabelledRun):
    """`models` is the zero-shot classifier over the data set's classes, so a classifier's method applies as it is."""

    batch_size: int
    """Images in one forward pass without gradients."""
    towers: Towers
    names: Sequence[str]
    """The name of each class."""
    prompts: Sequence[str]
    original_texts: Callable[[Sequence[str]], Tensor]
    """The pretrained model's embeddings, which are cached."""
    original_features: Callable[[], tuple[Examples, Examples]]
    """`forget` and `retain` after the pretrained trunk, which are cached too."""

    @property
    def eval_size(self) -> int:
        return self.batch_size

    def with_fixed_texts(self) -> Ensemble:
        """The classifier with the text tower as it is now, which then need not run at every step."""
        with torch.no_grad():
            texts = self.towers.embed(self.prompts)
        return self.towers.function_of(lambda inputs: zero_shot(self.towers.network.images(inputs), texts))
