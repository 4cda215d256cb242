from collections.abc import Iterator

from engine.language.gradients import Rank, Step, Views, adapter, mean_gradient, step_along
from engine.language.run import Run
from engine.methods import method


@method(
    "reconstruction", variants={"LoRA_sin": {"views": 1}, "LoRA_mul": {"views": 5}}, shares="step", tiny={"step": 1.4}
)
def lora(run: Run, step: Step = 1, views: Views = 1, rank: Rank = 8) -> Iterator[float]:
    """One step up the forget loss in new LoRA adapters (arXiv 2512.07374): LoRA_sin, or with views=5, LoRA_mul.

    Dropout on the prompt's embeddings stands in for the paper's paraphrases.
    """
    direction = mean_gradient(run.models, run.forget, views)
    for name, full in direction.items():
        # In W + AB, B starts at zero, so only B has a gradient: AᵀG.
        left = adapter(run.models, full.shape[1], rank)
        direction[name] = (left @ (left.mT @ full.float())).to(full.dtype)
    yield from step_along(run, direction, step)
