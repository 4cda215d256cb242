from collections.abc import Iterator

from engine.ensemble.lora import Adapter
from engine.language.run import LanguageRun
from engine.methods import method
from engine.methods.shared.gradient_step import Rank, Step, Views, mean_gradient, orthonormal, step_along


@method(
    "reconstruction", variants={"LoRA_sin": {"views": 1}, "LoRA_mul": {"views": 5}}, shares="step", tiny={"step": 1.4}
)
def lora(run: LanguageRun, step: Step = 1, views: Views = 1, rank: Rank = 8) -> Iterator[float]:
    """One step up the forget loss in new LoRA adapters (arXiv 2512.07374): LoRA_sin, or with views=5, LoRA_mul.

    Dropout on the prompt's embeddings stands in for the paper's paraphrases.
    """
    direction = mean_gradient(run.models, run.forget, views)
    for name, full in direction.items():
        # In W + AB, B starts at zero, so only B has a gradient: AᵀG.
        adapter = Adapter.from_left(orthonormal(run.models, full.shape[1], rank), full.shape[2])
        stepped = Adapter(adapter.left, adapter.right_gradient(full.float()))
        direction[name] = stepped.change(full).to(full.dtype)
    yield from step_along(run, direction, step)
