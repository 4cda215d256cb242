from collections.abc import Iterator
from typing import Annotated

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from engine.language.losses import Term, sequence_nll
from engine.language.models import Models
from engine.language.run import Run
from engine.language.sequences import Batch, Sequences
from engine.language.training import Lora, Plan, RetainWeight, train
from engine.methods import method
from engine.options import About, BatchSize, Epochs, Rate


@method("reference", variants={"NPO+": {"retain_weight": 1}}, tiny={"lr": 5e-4})
def npo(
    run: Run,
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
    terms = [preference(run.models, run.forget, beta), Term(run.retain, weight=retain_weight)]
    yield from train(run.models, terms, Plan(lr, epochs, batch_size, lora))


def preference(models: Models, forget: Sequences, beta: float) -> Term:
    before = torch.empty(len(models), len(forget), device=models.device)
    with torch.no_grad():
        for batch in models.batches(forget):
            before.scatter_(1, batch.rows, sequence_nll(models, batch))

    def loss(models: Models, batch: Batch) -> Tensor:
        log_ratio = before.gather(1, batch.rows) - sequence_nll(models, batch)
        return -2 / beta * logsigmoid(-beta * log_ratio).mean(1)

    return Term(forget, loss, by_sequence=True)
