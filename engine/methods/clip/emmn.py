from collections.abc import Iterator

from engine.clip.run import ClipRun
from engine.config.options import BatchSize, Epochs, Rate
from engine.methods import method
from engine.methods.shared.error_noise import (
    ForgetSteps,
    NoiseRate,
    NoiseRepeats,
    NoiseSize,
    RetainSteps,
    fit_noise,
    learn_noise,
)


@method("reconstruction")
def emmn(
    run: ClipRun,
    lr: Rate = 1e-4,
    epochs: Epochs = 2,
    batch_size: BatchSize = 4,
    repeats: NoiseRepeats = 80,
    noise_size: NoiseSize = 8,
    noise_lr: NoiseRate = 0.1,
    forget_steps: ForgetSteps = 25,
    retain_steps: RetainSteps = 30,
) -> Iterator[None]:
    """Train both towers on noise that maximises the target's error and minimises the others' (arXiv 2201.05629).

    It reads no images. The defaults are those for classifiers, since the leaderboard's are not known.
    """
    retained = run.retain.labels.unique().tolist()
    noise = learn_noise(
        run, run.with_fixed_texts(), retained, noise_size, noise_lr, forget_steps, retain_steps, repeats
    )
    yield from fit_noise(run.models, noise, lr, epochs, batch_size)
