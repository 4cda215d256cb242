from collections.abc import Iterator
from functools import partial

from torch import Tensor

from engine.config.options import BatchSize, Epochs, Rate
from engine.language.losses import LossTerm
from engine.language.models import Guidance
from engine.language.run import LanguageRun
from engine.language.training import Alpha, Lora, TrainingPlan, fit
from engine.methods import method


@method("reference", needs=("inference",), shares="alpha", tiny={"lr": 4e-3, "alpha": 4})
def whp(
    run: LanguageRun,
    alpha: Alpha = 1,
    lr: Rate = 1e-5,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    lora: Lora = 0,
) -> Iterator[float]:
    """Who's Harry Potter (arXiv 2310.02238) as MUSE runs it: at inference, lower the logits that more training raises.

    It needs the original and the reinforced model side by side, and makes no checkpoint.
    """
    models, original = run.models, run.models.snapshot()
    fit(models, [LossTerm(run.forget)], TrainingPlan(lr, epochs, batch_size, lora))
    reinforced = {name: weight.detach().clone() for name, weight in models.weights.items()}
    models.restore(original)
    for value in run.sweep_values(alpha):
        models.guidance = Guidance(reinforced, partial(_lowered, alpha=value))
        yield value


def _lowered(own: Tensor, reinforced: Tensor, alpha: float) -> Tensor:
    return own - alpha * (reinforced - own).relu()
