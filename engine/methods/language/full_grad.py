from collections.abc import Iterator

from engine.language.run import LanguageRun
from engine.methods import method
from engine.methods.shared.gradient_step import Step, mean_gradient, step_along


@method("reconstruction", shares="step", tiny={"step": 0.8})
def full_grad(run: LanguageRun, step: Step = 1) -> Iterator[float]:
    """One step up the exact gradient of the forget loss (FullGrad in arXiv 2512.07374)."""
    yield from step_along(run, mean_gradient(run.models, run.forget), step)
