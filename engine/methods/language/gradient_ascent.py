from collections.abc import Iterator

from engine.language.losses import Term
from engine.language.run import Run
from engine.language.training import Lora, Plan, train
from engine.methods import method
from engine.options import BatchSize, Epochs, Rate


@method("reference", aliases=("GA",), tiny={"lr": 5e-4})
def gradient_ascent(
    run: Run,
    lr: Rate = 1e-5,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    lora: Lora = 0,
) -> Iterator[None]:
    """Raise the loss on the forget set (GA in TOFU, arXiv 2401.06121).

    The loss has no bound, so a high rate or many epochs destroy the model.
    """
    yield from train(run.models, [Term(run.forget, weight=-1)], Plan(lr, epochs, batch_size, lora))
