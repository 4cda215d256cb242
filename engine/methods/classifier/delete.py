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
    fit,
    softmax,
    train,
    without,
)
from engine.methods import method


@method(
    "reference",
    cnn={"lr": 1e-3},
    resnet={"lr": 1e-4, "batch_norm": "update"},
    tiny_imagenet={"lr": 5e-5, "batch_size": 64},
)
def delete(
    run: ClassifierRun,
    lr: Rate = 0.003,
    epochs: Epochs = 20,
    batch_size: BatchSize = 128,
    momentum: Momentum = 0.9,
    batch_norm: BatchNorm = "frozen",
) -> Iterator[None]:
    """Distil the original on the forget set, with each example's own label ruled out (DELETE, arXiv 2503.23751)."""
    models = run.models
    loss = fit(softmax(without(run.logits(run.forget), run.forget.labels)))
    models.set_batch_norm(batch_norm)
    yield from train(models, run.forget, loss, Sgd(models.parameters, lr, momentum), epochs, batch_size)
