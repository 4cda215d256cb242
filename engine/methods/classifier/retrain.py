from engine.ensemble import initial_weights
from engine.methods import Unlearning, method


@method("reference", aliases=("Retrain Model", "Retain", "GT"))
def retrain(run: Unlearning) -> None:
    """Train new models on the retain set: exact unlearning (Attribute-to-Delete, arXiv 2410.23232).

    It shares no seed with the oracles, so its score is an independent check of the noise floor.
    """
    run.models.load(initial_weights(run.task.build, run.models.rngs))
    run.task.recipe.train(run.models, run.retain)
