from collections.abc import Iterator

from engine.clip.run import Run
from engine.methods import method
from engine.options import BatchSize, Epochs, Momentum, Rate
from engine.training import Sgd, fit_labels, train


@method("reconstruction", aliases=("FT",))
def finetune(
    run: Run, lr: Rate = 1e-5, epochs: Epochs = 10, batch_size: BatchSize = 32, momentum: Momentum = 0.9
) -> Iterator[None]:
    """Lower the zero-shot cross-entropy on the retained classes, in both towers (Golatkar et al., arXiv 1911.04933)."""
    yield from train(run.models, run.retain, fit_labels, Sgd(run.models.parameters, lr, momentum), epochs, batch_size)
