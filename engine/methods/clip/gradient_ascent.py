from collections.abc import Iterator

from engine.clip.run import ClipRun
from engine.config.options import BatchSize, Epochs, Rate
from engine.ensemble.training import Sgd, ascend, fit_labels, train
from engine.methods import method


@method("reconstruction", aliases=("GA",))
def gradient_ascent(run: ClipRun, lr: Rate = 3e-7, epochs: Epochs = 2, batch_size: BatchSize = 32) -> Iterator[None]:
    """Raise the zero-shot cross-entropy on the target, in both towers.

    The loss has no bound, so a high rate or many epochs destroy the model.
    """
    yield from train(run.models, run.forget, ascend(fit_labels), Sgd(run.models.parameters, lr), epochs, batch_size)
