"""What the parts of `bench_gpu` share: how much to do, on which device, and generated data."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch

from engine.ensemble.cuda_graph import FEWEST_STEPS
from engine.ensemble.data import Examples
from engine.tasks import cifar10
from tests.perf.precision import task_on
from tests.perf.timing import once


@dataclass(frozen=True)
class Trial:
    """The defaults are the full size."""

    device: torch.device
    precision: str = "auto"
    model: str = "resnet9"
    has_targets: bool = True
    side: int = 32
    train: int = 50_000
    val: int = 10_000
    forget: int = 100
    batch_size: int = 256
    models: int = 100
    looped_models: int = 3
    """The peer's loop is timed on so many, and scaled."""
    workers: int = 8
    few: int = 2048
    """Examples for models that must be real but cheap: those of the checks, and the timed originals and oracles."""
    few_epochs: int = 6
    checked_models: int = 20
    trained_models: int = 10
    trained_epochs: int = 3
    groups: tuple = (("mlp", (1, 20, 100)), ("cnn", (1, 5, 20, 50)), ("resnet9", (1, 2, 4, 8)), ("resnet18", (1, 2, 4)))
    short_steps: int = 10
    long_steps: int = FEWEST_STEPS

    @cached_property
    def data(self):
        """A faint pattern for each class under noise. A fifth of the labels are random, to be memorised."""
        generator, count = torch.Generator().manual_seed(0), self.train + self.val
        patterns = torch.randint(24, (10, 4, 4, 3), generator=generator, dtype=torch.uint8)
        patterns = patterns.repeat_interleave(self.side // 4, 1).repeat_interleave(self.side // 4, 2)
        labels = torch.arange(count) % 10
        images = torch.randint(232, (count, self.side, self.side, 3), generator=generator, dtype=torch.uint8)
        images += patterns[labels]
        others = torch.randint(10, (count,), generator=generator)
        labels = torch.where(torch.rand(count, generator=generator) < 0.2, others, labels)
        labels[:10] = torch.arange(10)
        examples = Examples(images, labels, cifar10.SETUP.images.pixels)
        return examples[: self.train], examples[self.train :]

    def task(self, epochs):
        return task_on(self.data, self.model, train_epochs=epochs, train_batch_size=self.batch_size)

    @cached_property
    def small_task(self):
        task, (train, val) = self.task(self.few_epochs), self.data
        parts = train[: self.few], val[: self.few // 2]
        return replace(task, load=lambda: parts, train_size=self.few, recipe=replace(task.recipe, lr=0.1))

    @property
    def forget_words(self):
        return f"random:{self.forget}"

    def target(self, value):
        return value if self.has_targets else None

    def seconds(self, work):
        """Until the device has finished."""
        self._wait()
        return once(lambda: (work(), self._wait()))

    def _wait(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


def small(device, **changes):
    """Enough to run every line on a CPU."""
    sizes = {"side": 16, "train": 64, "val": 16, "forget": 8, "batch_size": 16, "few": 32, "few_epochs": 2}
    counts = {"models": 12, "looped_models": 1, "trained_models": 2, "trained_epochs": 1}
    groups = (("mlp", (1, 20)), *((name, (1, 2)) for name in ("cnn", "resnet9", "resnet18")))
    rest = {"has_targets": False, "workers": 2, "groups": groups, "short_steps": 1, "long_steps": 2}
    return Trial(device, **sizes | counts | rest | changes)
