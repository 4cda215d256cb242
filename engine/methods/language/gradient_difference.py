from collections.abc import Iterator

from engine.config.options import BatchSize, Epochs, Rate
from engine.language.losses import LossTerm
from engine.language.run import LanguageRun
from engine.language.training import Lora, RetainWeight, TrainingPlan, train
from engine.methods import method


@method("reference", aliases=("GD", "GAD", "GradDiff"), tiny={"lr": 7e-4})
def gradient_difference(
    run: LanguageRun,
    lr: Rate = 1e-5,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    retain_weight: RetainWeight = 1,
    lora: Lora = 0,
) -> Iterator[None]:
    """Raise the loss on the forget set and lower it on the retain set (GD in TOFU, arXiv 2401.06121)."""
    terms = [LossTerm(run.forget, weight=-1), LossTerm(run.retain, weight=retain_weight)]
    yield from train(run.models, terms, TrainingPlan(lr, epochs, batch_size, lora))
