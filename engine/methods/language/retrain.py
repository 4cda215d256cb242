from engine.language.run import LanguageRun
from engine.methods import method


@method("reference", aliases=("Retain", "GT"))
def retrain(run: LanguageRun) -> None:
    """Fine-tune the pretrained model on the retain set: MUSE's gold standard (arXiv 2407.06460).

    It shares no seed with the oracles or the floor's models, so its score is an independent check of the floor.
    """
    run.models.restore(run.base())
    run.retrain(run.models)
