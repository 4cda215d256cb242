from engine.methods import method


@method("stand-in")
def flatten(models, share: float = 0.5):
    """Takes a share off the slope."""
    models.weights["weight"].data *= 1 - share
