from collections.abc import Iterator

from engine.classifier.run import ClassifierRun
from engine.config.options import (
    AscentEpochs,
    BatchNorm,
    BatchSize,
    Epochs,
    ForgetBatchSize,
    Momentum,
    Rate,
    WeightDecay,
)
from engine.ensemble.training import (
    Pass,
    Sgd,
    alternate,
    ascend,
    fit_labels,
)
from engine.methods import method


@method("reference", cnn={"lr": 0.01}, resnet={"lr": 1e-3})
def ascent_descent(
    run: ClassifierRun,
    lr: Rate = 0.1,
    epochs: Epochs = 5,
    ascent_epochs: AscentEpochs = 3,
    batch_size: BatchSize = 64,
    forget_batch_size: ForgetBatchSize = 64,
    momentum: Momentum = 0,
    weight_decay: WeightDecay = 0,
    batch_norm: BatchNorm = "update",
) -> Iterator[None]:
    """Ascend on the forget set, then descend on the retain set, epoch by epoch (arXiv 2602.16400)."""
    run.models.set_batch_norm(batch_norm)
    ascent = Pass(run.forget, ascend(fit_labels), forget_batch_size, ascent_epochs)
    optimiser = Sgd(run.models.parameters, lr, momentum, weight_decay)
    yield from alternate(run.models, [ascent, Pass(run.retain, fit_labels, batch_size)], optimiser, epochs)
