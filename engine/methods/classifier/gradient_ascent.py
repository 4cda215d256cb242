from collections.abc import Iterator

from engine.methods import Unlearning, method
from engine.options import BatchSize, Epochs, Momentum, Rate
from engine.training import Sgd, fit_labels, train


@method("reference", aliases=("GA", "Negative Gradient"))
def gradient_ascent(
    run: Unlearning, lr: Rate = 0.03, epochs: Epochs = 5, batch_size: BatchSize = 64, momentum: Momentum = 0
) -> Iterator[None]:
    """Raise the cross-entropy on the forget set (`ascent_forget` in arXiv 2602.16400).

    The loss has no bound, so a high rate or many epochs destroy the model.
    """
    optimiser = Sgd(run.models.parameters, lr, momentum)
    yield from train(
        run.models,
        run.forget,
        lambda models, batch: -fit_labels(models, batch),
        optimiser,
        epochs,
        batch_size,
    )
