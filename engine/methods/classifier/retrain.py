from engine.classifier.run import ClassifierRun
from engine.ensemble.models import initial_weights
from engine.methods import method


@method("reference", aliases=("Retrain Model", "Retain", "GT"))
def retrain(run: ClassifierRun) -> None:
    """Train new models on the retain set: exact unlearning (Attribute-to-Delete, arXiv 2410.23232).

    It shares no seed with the oracles, so its score is an independent check of the noise floor.
    """
    run.models.load(initial_weights(run.setup.build, run.models.rngs))
    run.setup.recipe.train(run.models, run.retain)
