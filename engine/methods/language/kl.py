from collections.abc import Iterator

from engine.language.losses import Term, divergence_term
from engine.language.run import Run
from engine.language.training import Lora, Plan, RetainWeight, train
from engine.methods import method
from engine.options import BatchSize, Epochs, Rate


@method("reference", tiny={"lr": 7e-4})
def kl(
    run: Run,
    lr: Rate = 1e-5,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    retain_weight: RetainWeight = 1,
    lora: Lora = 0,
) -> Iterator[None]:
    """Raise the loss on the forget set, staying near the original on the retain set (TOFU, arXiv 2401.06121)."""
    terms = [Term(run.forget, weight=-1), divergence_term(run.models, run.retain, retain_weight)]
    yield from train(run.models, terms, Plan(lr, epochs, batch_size, lora))
