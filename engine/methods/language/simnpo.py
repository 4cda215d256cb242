from collections.abc import Iterator
from typing import Annotated

from torch import Tensor
from torch.nn.functional import logsigmoid

from engine.config.options import About, BatchSize, Epochs, Rate
from engine.language.losses import LossTerm, sequence_nll
from engine.language.models import LanguageModels
from engine.language.run import LanguageRun
from engine.language.sequences import TokenBatch
from engine.language.training import Lora, RetainWeight, TrainingPlan, train
from engine.methods import method


@method("reference", tiny={"lr": 3e-3, "epochs": 20, "beta": 1})
def simnpo(
    run: LanguageRun,
    lr: Rate = 1e-5,
    epochs: Epochs = 10,
    batch_size: BatchSize = 32,
    beta: Annotated[float, About("inverse temperature", low=1e-6)] = 4.5,
    delta: Annotated[float, About("margin on the loss per token")] = 0,
    forget_weight: Annotated[float, About("weight of the forget term", low=0)] = 0.125,
    retain_weight: RetainWeight = 1,
    lora: Lora = 0,
) -> Iterator[None]:
    """NPO without a reference model, on the loss per token (arXiv 2410.07163), with OpenUnlearning's defaults."""

    def loss(models: LanguageModels, batch: TokenBatch) -> Tensor:
        per_token = sequence_nll(models, batch) / batch.sequence_sums(batch.is_real.float())
        return -2 / beta * logsigmoid(beta * (per_token - delta)).mean(1)

    terms = [LossTerm(run.forget, loss, forget_weight, by_sequence=True), LossTerm(run.retain, weight=retain_weight)]
    yield from train(run.models, terms, TrainingPlan(lr, epochs, batch_size, lora))
