from collections.abc import Iterator

from engine.classifier.run import ClassifierRun
from engine.config.options import (
    BatchNorm,
    BatchSize,
    Epochs,
    Momentum,
    Rate,
)
from engine.ensemble.training import (
    Sgd,
    ascend,
    fit_labels,
    train,
)
from engine.methods import method


@method(
    "reference",
    aliases=("GA", "Negative Gradient", "ascent_forget"),
    cnn={"lr": 1e-4, "epochs": 3},
    resnet={"lr": 1e-4, "epochs": 3, "batch_norm": "update"},
)
def gradient_ascent(
    run: ClassifierRun,
    lr: Rate = 0.03,
    epochs: Epochs = 5,
    batch_size: BatchSize = 64,
    momentum: Momentum = 0,
    batch_norm: BatchNorm = "frozen",
) -> Iterator[None]:
    """Raise the cross-entropy on the forget set (`ascent_forget` in arXiv 2602.16400).

    The loss has no bound, so a high rate or many epochs destroy the model.
    """
    run.models.set_batch_norm(batch_norm)
    optimiser = Sgd(run.models.parameters, lr, momentum)
    yield from train(run.models, run.forget, ascend(fit_labels), optimiser, epochs, batch_size)
