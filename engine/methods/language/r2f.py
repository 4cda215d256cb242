from collections.abc import Iterator

import torch
from torch import Tensor

from engine.ensemble.lora import Adapter
from engine.ensemble.models import Weights
from engine.language.models import LanguageModels
from engine.language.run import LanguageRun
from engine.methods import method
from engine.methods.shared.gradient_step import Rank, Step, Views, mean_gradient, orthonormal, step_along

_PROXY_EXAMPLES = 1000
_RIDGE = 0.01


@method("reconstruction", shares="step", tiny={"step": 0.8})
def r2f(run: LanguageRun, step: Step = 1, views: Views = 5, rank: Rank = 8) -> Iterator[float]:
    """Recover-to-Forget (arXiv 2512.07374): decode LoRA gradients into a full one, and take one step up it.

    The paper leaves the decoder open. Here it is a least-squares mix of four low-rank reconstructions, fitted on
    the pretrained model with retain examples. Dropout on the prompt's embeddings stands in for paraphrases.
    """
    models, original = run.models, run.models.snapshot()
    models.restore(run.base())
    mix = decoder(models, mean_gradient(models, run.retain.sample(_PROXY_EXAMPLES)), rank)
    models.restore(original)
    direction = mean_gradient(models, run.forget, views)
    for name, full in direction.items():
        direction[name] = (mix @ _estimates(models, full, rank)).view_as(full).to(full.dtype)
    yield from step_along(run, direction, step)


def decoder(models: LanguageModels, gradients: Weights, rank: int) -> Tensor:
    """Each member's weights for the estimates, members × 1 × 4."""
    products, moments = torch.zeros(len(models), 4, 4).double(), torch.zeros(len(models), 4, 1).double()
    for full in gradients.values():
        estimates = _estimates(models, full, rank).double()
        products += estimates @ estimates.mT
        moments += estimates @ full.double().flatten(1).unsqueeze(2)
    return (torch.linalg.pinv(products, rtol=1e-9) @ moments).mT.float()


def _estimates(models: LanguageModels, full: Tensor, rank: int) -> Tensor:
    """Estimates of the gradient G from just the adapters A and B, and their gradients GBᵀ and AᵀG."""
    left, right = orthonormal(models, full.shape[1], rank), orthonormal(models, full.shape[2], rank).mT
    adapter = Adapter(left, right)
    of_left, of_right = adapter.left_gradient(full.float()), adapter.right_gradient(full.float())
    core = left.mT @ of_left
    crossed = of_left @ torch.linalg.pinv(core.nan_to_num(0, 0, 0), rtol=_RIDGE) @ of_right
    return torch.stack([left @ of_right, of_left @ right, left @ core @ right, crossed], 1).flatten(2)
