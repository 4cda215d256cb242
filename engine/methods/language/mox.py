from collections.abc import Iterator
from typing import Annotated, Literal

import torch

from engine.config.options import About, BatchSize, Epochs, Rate, WeightDecay
from engine.language.losses import LossTerm, divergence_term
from engine.language.run import LanguageRun, difference
from engine.language.training import Alpha, RetainWeight, TrainingPlan, fit
from engine.methods import method


@method("reconstruction", shares="alpha", tiny={"lr": 1e-3, "target_weight": 0.02})
def mox(
    run: LanguageRun,
    alpha: Alpha = 4,
    variant: Annotated[
        Literal["plain", "momentum", "targeted"],
        About("momentum averages over the steps; targeted moves towards refusals"),
    ] = "plain",
    lr: Rate = 1e-5,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    retain_weight: RetainWeight = 1,
    eta: Annotated[float, About("the momentum variant's weight on the latest step", low=0, high=1)] = 0.675,
    target_weight: Annotated[float, About("the targeted variant's weight on the refusals", low=0)] = 1,
    weight_decay: WeightDecay = 0.01,
) -> Iterator[float]:
    """Model extrapolation (arXiv 2602.06441): memorise the forget set further, then go the opposite way.

    The momentum variant averages after every step, starting from the original.
    """
    models, original = run.models, run.models.snapshot()
    terms = [LossTerm(run.forget), divergence_term(models, run.retain, retain_weight)]
    if variant == "targeted":
        terms.append(LossTerm(run.refusals(), weight=-target_weight))
    plan = TrainingPlan(lr, epochs, batch_size, weight_decay=weight_decay, decays=True, warm_up=1)
    if variant != "momentum":
        yield from run.subtract(original, run.task_vector(terms, plan), alpha)
        return
    # Extrapolation is linear, so the average of the memorising models serves every alpha.
    average = {name: weight.to(torch.float32, copy=True) for name, weight in original.items()}

    def update_average() -> None:
        for name, weight in average.items():
            weight.lerp_(models.weights[name].detach().cpu().float(), eta)

    fit(models, terms, plan, update_average)
    yield from run.subtract(original, difference(average, original), alpha)
