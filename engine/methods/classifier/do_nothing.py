from engine.classifier.run import ClassifierRun
from engine.methods import method


@method("reference", aliases=("Original Model", "Origin", "Full"))
def do_nothing(run: ClassifierRun) -> None:
    """Leave the originals as they are: the baseline of Easy Data Unlearning Bench (arXiv 2602.16400)."""
