from collections.abc import Iterator
from typing import Annotated

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from engine.config.options import About, BatchSize, Epochs, Rate
from engine.language.losses import LossTerm, sequence_nll
from engine.language.models import LanguageModels
from engine.language.run import LanguageRun
from engine.language.sequences import Sequences, TokenBatch
from engine.language.training import Lora, RetainWeight, TrainingPlan, train
from engine.methods import method


@method("reference", variants={"NPO+": {"retain_weight": 1}}, tiny={"lr": 5e-4})
def npo(
    run: LanguageRun,
    lr: Rate = 1e-5,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    beta: Annotated[float, About("inverse temperature", low=1e-6)] = 0.1,
    retain_weight: RetainWeight = 0,
    lora: Lora = 0,
) -> Iterator[None]:
    """Negative preference optimisation (arXiv 2404.05868): ascent that fades as a sequence is forgotten.

    retain_weight=1 makes it NPO+.
    """
    terms = [preference(run.models, run.forget, beta), LossTerm(run.retain, weight=retain_weight)]
    yield from train(run.models, terms, TrainingPlan(lr, epochs, batch_size, lora))


def preference(models: LanguageModels, forget: Sequences, beta: float) -> LossTerm:
    """NPO's loss, with the models as they are now for its reference model."""
    before = torch.empty(len(models), len(forget), device=models.device)
    with torch.no_grad():
        for batch in models.batches(forget):
            before.scatter_(1, batch.rows, sequence_nll(models, batch))

    def loss(models: LanguageModels, batch: TokenBatch) -> Tensor:
        log_ratio = before.gather(1, batch.rows) - sequence_nll(models, batch)
        return -2 / beta * logsigmoid(-beta * log_ratio).mean(1)

    return LossTerm(forget, loss, by_sequence=True)
