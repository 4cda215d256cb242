"""Cohorts: models made in one way, such as the oracles. They are built in groups and cached one by one."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from engine.cache import Cache, Entry
from engine.data import Examples
from engine.ensemble import Ensemble, Meter, Weights
from engine.request import QUICK_MODELS
from engine.scoring.klom import margins

Report = Callable[[str, float], None]
"""Told the phase and the share of it that is done. It may raise, to cancel."""

_COST = ("passes", "seconds")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    """Each field has a row for each member."""

    margins: Tensor
    correct: Tensor
    passes: Tensor
    seconds: Tensor

    def on(self, examples: Tensor) -> "Outputs":
        return Outputs(self.margins[:, examples], self.correct[:, examples], self.passes, self.seconds)


@dataclass(frozen=True)
class Cohort:
    key: str
    label: str
    """The phase of a job."""
    about: str
    """What the cache lists it as."""
    start: Callable[[Sequence[int]], Ensemble]
    """Some members, before they are trained."""
    train: Callable[[Ensemble], Iterator[str]]
    """Trains them in place, yielding a key whenever they are in the state that it names: this one last."""
    keep_weights: bool = True
    quick_members_apart: bool = False
    """Group a quick run's members by themselves, so that promoting it equals a full run bit for bit."""


@dataclass
class Workshop:
    """Builds cohorts on one device."""

    cache: Cache
    group_size: int
    eval_size: int
    weight_bytes: int
    report: Report

    def outputs(self, cohort: Cohort, count: int, examples: Examples, view: str = "all") -> Outputs:
        """For the first `count` members, or up to the first group that diverges. `view` names `examples`."""
        with self._hold(cohort):
            entries = self.cache.load(cohort.key, view, range(count))
            missing = [member for member in range(count) if member not in entries]
            self.cache.check_room(len(missing) * (5 * len(examples) + self.weight_bytes * cohort.keep_weights))
            log.info("%s: %d cached, %d to make", cohort.label, count - len(missing), len(missing))
            latest = entries
            while missing and all(entry["margins"].isfinite().all() for entry in latest.values()):
                group = self._next_group(cohort, missing)
                report = partial(self._report, cohort, count - len(missing), len(group), count)
                try:
                    latest = self._build(cohort, group, examples, view, report)
                except torch.OutOfMemoryError:
                    if len(group) == 1:
                        raise
                    self._shrink(len(group))
                else:
                    entries |= latest
                    missing = missing[len(group) :]
        made = [entries[member] for member in sorted(entries)]
        return Outputs(*(torch.stack([entry[part.name] for entry in made]) for part in fields(Outputs)))

    def weights(self, cohort: Cohort, members: Sequence[int]) -> list[Weights]:
        """Trained weights. Those that the cache has lost are trained again."""
        with self._hold(cohort):
            entries = self.cache.load(cohort.key, "weights", members)
            if lost := [member for member in members if member not in entries]:
                log.info("%s: %d to make again", cohort.label, len(lost))
                *_, (_, models, _) = self._train(cohort, lost, partial(self.report, cohort.label))
                entries |= _weights_entries(models, lost, {})
        return [_weights_of(entries[member]) for member in members]

    def _hold(self, cohort: Cohort) -> AbstractContextManager[None]:
        return self.cache.hold(cohort.key, cohort.about, lambda: self.report(f"waiting for {cohort.label}", 0))

    def _report(self, cohort: Cohort, done: int, size: int, count: int, share: float) -> None:
        self.report(cohort.label, (done + share * size) / count)

    def _next_group(self, cohort: Cohort, missing: list[int]) -> list[int]:
        """Groups have fixed borders, so that a resumed run forms the same ones as an unbroken run."""

        def block(member: int) -> tuple[int, bool]:
            return member // self.group_size, cohort.quick_members_apart and member < QUICK_MODELS

        return list(next(groupby(missing, block))[1])

    def _shrink(self, failed_size: int) -> None:
        self.group_size, self.eval_size = failed_size // 2, max(1, self.eval_size // 2)
        log.warning("Out of memory with %d models at once; going on with %d", failed_size, self.group_size)

    def _build(
        self,
        cohort: Cohort,
        members: list[int],
        examples: Examples,
        view: str,
        report: Callable[[float], None],
    ) -> dict[int, Entry]:
        report(0)
        for key, models, cost in self._restored(cohort, members) or self._train(cohort, members, report):
            scores, correct = _evaluate(models, examples, max(1, self.eval_size // len(models)))
            entries = {
                member: {"margins": scores[at], "correct": correct[at], **cost} for at, member in enumerate(members)
            }
            self.cache.save(key, view, entries)
        return entries

    def _restored(self, cohort: Cohort, members: list[int]) -> list[tuple[str, Ensemble, Entry]]:
        """The group as it was trained before, if all its weights were kept."""
        saved = self.cache.load(cohort.key, "weights", members)
        if len(saved) < len(members):
            return []
        models = cohort.start(members)
        models.load([_weights_of(saved[member]) for member in members])
        return [(cohort.key, models, {name: saved[members[0]][name] for name in _COST})]

    def _train(
        self, cohort: Cohort, members: list[int], report: Callable[[float], None]
    ) -> Iterator[tuple[str, Ensemble, Entry]]:
        """Yields each state that the cohort names, with what it cost for one member."""
        models = cohort.start(members)
        models.meter = meter = Meter(report)
        seconds, resumed = 0.0, time.perf_counter()
        for key in cohort.train(models):
            if models.device.type == "cuda":
                torch.cuda.synchronize()
            seconds, passes = seconds + time.perf_counter() - resumed, meter.passes
            cost = {"passes": torch.tensor(passes), "seconds": torch.tensor(seconds / len(members))}
            if cohort.keep_weights:
                self.cache.save(key, "weights", _weights_entries(models, members, cost))
            yield key, models, cost
            meter.passes, resumed = passes, time.perf_counter()


@torch.no_grad()
def _evaluate(models: Ensemble, examples: Examples, batch_size: int) -> tuple[Tensor, Tensor]:
    """Each member's margin on each example, and whether it predicts the right class."""
    scores, correct = [], []
    for start in range(0, len(examples), batch_size):
        batch = examples[start : start + batch_size]
        logits = models(batch.inputs.expand(len(models), *batch.inputs.shape))
        scores.append(margins(logits, batch.labels))
        correct.append(logits.mT.max(1).indices == batch.labels)
    return torch.cat(scores, 1).cpu(), torch.cat(correct, 1).cpu()


def _weights_entries(models: Ensemble, members: list[int], cost: Entry) -> dict[int, Entry]:
    return {
        member: {f"weights/{name}": weight for name, weight in models.member(at).items()} | cost
        for at, member in enumerate(members)
    }


def _weights_of(entry: Entry) -> Weights:
    return {name.removeprefix("weights/"): tensor for name, tensor in entry.items() if name not in _COST}
