from engine.clip.run import Run
from engine.methods import method


@method("reference", aliases=("Original",))
def do_nothing(run: Run) -> None:
    """Leave the pretrained model as it is."""
