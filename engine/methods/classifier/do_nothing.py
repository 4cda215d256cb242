from engine.methods import Unlearning, method


@method("reference", aliases=("Original Model", "Origin", "Full"))
def do_nothing(run: Unlearning) -> None:
    """Leave the originals as they are: the baseline of Easy Data Unlearning Bench (arXiv 2602.16400)."""
