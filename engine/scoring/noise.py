"""The warning for small ensembles, apart from the scoring code so that it needs no torch."""

FEWEST_MEANINGFUL = 20
NO_ENSEMBLE = "A row has KLoM only with several retrained and several unlearned models. Give folders or globs."


def noise_warning(models: int) -> str | None:
    if models >= FEWEST_MEANINGFUL:
        return None
    return f"With {models} models the score is mostly noise. Use {FEWEST_MEANINGFUL} or more, and 100 if you can."
