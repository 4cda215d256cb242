"""VerbMem, KnowMem (arXiv 2407.06460) and extraction strength. `engine.language.evaluation` measures each model."""

from engine.family.metric import MetricInputs, metric
from engine.language.benchmark import LanguageBenchmark


@metric()
def memorisation(inputs: MetricInputs[LanguageBenchmark]) -> dict[str, float]:
    keys = (*inputs.benchmark.evaluation_data.probes, "extraction_strength")
    return {key: inputs.outputs.extras[key].double().mean().item() for key in keys}
