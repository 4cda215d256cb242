"""A task with a forget set: its originals, its oracles, and methods applied to the originals."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.cache import Cache
from engine.cohort import Cohort, Outputs, Report, Workshop
from engine.data import Examples
from engine.digest import digest
from engine.ensemble import Ensemble, Stream, initial_weights, member_rngs, stack
from engine.errors import InputError
from engine.forget_sets import ForgetSet
from engine.methods import Method, Unlearning
from engine.request import QUICK_MODELS, Setting
from engine.tasks import Task

PRECISION = "float32"
QUICK_EXAMPLES = 2000
"""A quick run scores at most this many retain examples, and as many validation ones."""

_MODELS_THAT_JUDGE_HARDNESS = 20

Splits = dict[str, Tensor]
"""Positions among all the examples, which are the training ones followed by the validation ones."""


class Bench:
    """Keeps data and margins in memory, so that it pays to keep one between evaluations."""

    def __init__(
        self,
        task: Task,
        forget: ForgetSet,
        cache: Cache,
        device: torch.device,
        draw: int = 1,
        group_size: int = 0,
        report: Report = lambda phase, share: None,
    ) -> None:
        self.task, self.forget, self.device, self.draw = task, forget, device, draw
        train, val = task.load()
        self._task_key, self._train_size = task.key(train), len(train)
        both = Examples(torch.cat([train.inputs, val.inputs]), torch.cat([train.labels, val.labels]))
        self.examples, self._template = both.to(device), task.build()
        weight_bytes = sum(weight.nbytes for weight in self._template.state_dict().values())
        self.workshop = Workshop(cache, group_size or task.group_size, task.eval_size, weight_bytes, report)
        self._known: dict[tuple[str, int], Outputs] = {}

    @cached_property
    def splits(self) -> Splits:
        labels = self.examples.labels[: self._train_size].cpu().numpy()
        forget = torch.tensor(self.forget.indices(labels, self._mean_margins))
        train = torch.arange(self._train_size)
        val = torch.arange(self._train_size, len(self.examples))
        return {"forget": forget, "retain": train[~torch.isin(train, forget)], "val": val}

    @cached_property
    def quick_splits(self) -> Splits:
        generator = torch.Generator().manual_seed(0)
        return self.splits | {
            name: split[torch.randperm(len(split), generator=generator)[:QUICK_EXAMPLES].sort().values]
            for name, split in self.splits.items()
            if name != "forget" and len(split) > QUICK_EXAMPLES
        }

    @cached_property
    def fingerprint(self) -> str:
        """Names the data, the recipe and the forgotten examples."""
        return digest(self._task_key, self.splits["forget"].tolist())

    def originals(self, count: int) -> Outputs:
        return self._reference(self._originals(self.draw), count)

    def oracles(self, count: int) -> Outputs:
        return self._reference(self._oracles, count)

    def unlearned(
        self,
        method: Method,
        setting: Setting,
        seed: int,
        count: int,
        quick: bool,
        also_epochs: Iterable[int] = (),
    ) -> Outputs:
        """The method's outputs, split after split. On its way it caches the runs that stop at `also_epochs`."""
        splits = self.quick_splits if quick else self.splits
        positions = torch.cat(list(splits.values()))
        is_sampled = len(positions) < len(self.examples)
        stops = {epochs: self.run_key(method, setting | {"epochs": epochs}, seed) for epochs in also_epochs}
        key = self.run_key(method, setting, seed)

        def start(members: Sequence[int]) -> Ensemble:
            weights = stack(self.workshop.weights(self._originals(self.draw), members), self.device)
            return Ensemble(self._template, weights, member_rngs(Stream.METHOD, members, self.draw, seed))

        def train(models: Ensemble) -> Iterator[str]:
            epochs = method.function(Unlearning(models, *self._forget_and_retain, self.task), **setting)
            for epoch, _ in enumerate(epochs if inspect.isgenerator(epochs) else (), start=1):
                if epoch in stops and stops[epoch] != key:
                    yield stops[epoch]
            yield key

        # Promoting a sampled run needs its weights, to score the other examples.
        about = f"{method.info.name} on {self.forget.label}"
        cohort = Cohort(key, method.info.name, about, start, train, keep_weights=is_sampled, quick_members_apart=True)
        members = QUICK_MODELS if quick else count
        if is_sampled:
            return self.workshop.outputs(cohort, members, self.examples[positions], "sample")
        return self.workshop.outputs(cohort, members, self.examples).on(positions)

    def run_key(self, method: Method, setting: Setting, seed: int) -> str:
        inputs = (self._originals(self.draw).key, self.fingerprint, method.info.name, method.info.version)
        return f"{self.task.name}/runs/{digest(*inputs, setting, seed)}"

    @cached_property
    def _forget_and_retain(self) -> tuple[Examples, Examples]:
        return self.examples[self.splits["forget"]], self.examples[self.splits["retain"]]

    def _originals(self, draw: int) -> Cohort:
        return self._from_scratch(Stream.ORIGINALS, self._task_key, self.examples[: self._train_size], draw)

    @cached_property
    def _oracles(self) -> Cohort:
        return self._from_scratch(Stream.ORACLES, self.fingerprint, self._forget_and_retain[1], self.draw)

    def _from_scratch(self, stream: Stream, data_key: str, examples: Examples, draw: int) -> Cohort:
        label = stream.name.lower()
        key = f"{self.task.name}/{label}/{digest(data_key, stream, draw, PRECISION)}"

        def start(members: Sequence[int]) -> Ensemble:
            rngs = member_rngs(stream, members, draw)
            return Ensemble(self._template, stack(initial_weights(self.task.build, rngs), self.device), rngs)

        def train(models: Ensemble) -> Iterator[str]:
            self.task.recipe.train(models, examples)
            yield key

        about = "" if stream is Stream.ORIGINALS else f"without {self.forget.label}"
        return Cohort(key, label, about + f" (draw {draw})" * (draw > 1), start, train)

    def _reference(self, cohort: Cohort, count: int) -> Outputs:
        if (cohort.key, count) not in self._known:
            outputs = self.workshop.outputs(cohort, count, self.examples)
            if not outputs.margins.isfinite().all():
                raise InputError(f"The {cohort.label} of {self.task.name} diverged. Lower its recipe's rate.")
            self._known[cohort.key, count] = outputs
        return self._known[cohort.key, count]

    def _mean_margins(self) -> NDArray[np.float32]:
        """From the same models whatever the run's size or draw, so that the words fix the indices."""
        judges = self._reference(self._originals(draw=1), _MODELS_THAT_JUDGE_HARDNESS)
        return judges.margins[:, : self._train_size].mean(0).numpy()
