from collections.abc import Iterator

from engine.language.gradients import Step, mean_gradient, step_along
from engine.language.run import Run
from engine.methods import method


@method("reconstruction", shares="step", tiny={"step": 0.8})
def full_grad(run: Run, step: Step = 1) -> Iterator[float]:
    """One step up the exact gradient of the forget loss (FullGrad in arXiv 2512.07374)."""
    yield from step_along(run, mean_gradient(run.models, run.forget), step)
