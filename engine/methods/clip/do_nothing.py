from engine.clip.run import ClipRun
from engine.methods import method


@method("reference", aliases=("Original",))
def do_nothing(run: ClipRun) -> None:
    """Leave the pretrained model as it is."""
