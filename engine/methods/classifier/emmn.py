from collections.abc import Iterator

from engine.classifier.run import ClassifierRun
from engine.config.options import BatchNorm, BatchSize, Epochs, Rate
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

_PAPERS = {"lr": 1e-4, "repeats": 80, "batch_size": 4}


@method("reconstruction", needs=("classes", "labels"), cnn={**_PAPERS}, resnet={**_PAPERS})
def emmn(
    run: ClassifierRun,
    lr: Rate = 0.003,
    epochs: Epochs = 2,
    batch_size: BatchSize = 64,
    repeats: NoiseRepeats = 10,
    noise_size: NoiseSize = 8,
    noise_lr: NoiseRate = 0.1,
    forget_steps: ForgetSteps = 25,
    retain_steps: RetainSteps = 30,
    batch_norm: BatchNorm = "frozen",
) -> Iterator[None]:
    """Train on noise that maximises a forgotten class's error and minimises the others' (arXiv 2201.05629).

    It reads no examples. The authors' code lacks this method, so it follows Foster et al.'s version.
    """
    retained = [label for label in range(run.setup.classes) if label not in run.classes]
    noise = learn_noise(run, run.models, retained, noise_size, noise_lr, forget_steps, retain_steps, repeats)
    run.models.set_batch_norm(batch_norm)
    yield from fit_noise(run.models, noise, lr, epochs, batch_size)
