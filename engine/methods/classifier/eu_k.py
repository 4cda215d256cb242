from engine.classifier.run import ClassifierRun
from engine.config.options import LastLayers
from engine.ensemble.architecture import last_layers
from engine.ensemble.models import initial_weights
from engine.methods import method


@method("reconstruction", cnn={"k": 2}, resnet={"k": 2})
def eu_k(run: ClassifierRun, k: LastLayers = 1) -> None:
    """Reset the last k layers and train them on the retain set by the task's recipe (arXiv 2201.06640)."""
    models = run.models
    names = last_layers(models.template, k)
    models.load([{name: fresh[name] for name in names} for fresh in initial_weights(run.setup.build, models.rngs)])
    models.train_only(names)
    run.setup.recipe.train(models, run.retain)
