from collections.abc import Iterator

from engine.clip.run import ClipRun
from engine.config.options import BatchSize, Epochs, Rate
from engine.ensemble.training import Adam, fit_labels, train
from engine.methods import method


@method("reconstruction", aliases=("FT",))
def finetune(run: ClipRun, lr: Rate = 1e-6, epochs: Epochs = 10, batch_size: BatchSize = 32) -> Iterator[None]:
    """Lower the zero-shot cross-entropy on the retained classes, in both towers (Golatkar et al., arXiv 1911.04933).

    It uses Adam. With SGD, RN50 loses the retained classes too, even at a rate of 1e-6.
    """
    yield from train(run.models, run.retain, fit_labels, Adam(run.models.parameters, lr), epochs, batch_size)
