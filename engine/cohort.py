"""Cohorts: models made in one way, such as the oracles. They are built in groups and cached one by one."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from engine.cache import KEPT, WEIGHTS_PREFIX, Cache, Entry
from engine.data import Examples
from engine.ensemble import Ensemble, Meter, Weights
from engine.evaluation import evaluate
from engine.request import QUICK_MODELS

Report = Callable[[str, float], None]
"""Told the phase and the share of it that is done. It may raise, to cancel."""

_COST = ("passes", "seconds")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    """Each field has a row for each member."""

    margins: Tensor
    correct: Tensor | None
    """Unknown where only margins were published."""
    passes: Tensor
    seconds: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)
    """By metric key."""

    def on(self, examples: Tensor) -> "Outputs":
        correct = None if self.correct is None else self.correct[:, examples]
        return replace(self, margins=self.margins[:, examples], correct=correct)


@dataclass(frozen=True)
class View:
    """Something that is measured on each member while its weights are at hand, and cached."""

    name: str
    measure: Callable[[Ensemble, Sequence[int]], Entry]
    """Takes a group and its members' numbers. Each value has a row for each member."""
    bytes: int = 0
    """For each member."""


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
    weights_kind: str = "weights"
    restores: bool = True
    """Whether weights from an earlier job may stand in for training."""


@dataclass
class Workshop:
    """Builds cohorts on one device."""

    cache: Cache
    group_size: int
    eval_size: int
    weight_bytes: int
    report: Report
    _held: set[str] = field(default_factory=set)

    def outputs(
        self, cohort: Cohort, count: int, examples: Examples, view: str = "all", extras: Sequence[View] = ()
    ) -> Outputs:
        """For the first `count` members, or up to the first group that diverges. `view` names `examples`."""
        scores = View(view, lambda models, _: evaluate(models, examples, self._eval_batch), 5 * len(examples))
        made = self.collect(cohort, count, [scores, *extras])
        return Outputs(made.pop("margins"), made.pop("correct"), made.pop("passes"), made.pop("seconds"), made)

    def collect(self, cohort: Cohort, count: int, views: Sequence[View]) -> Entry:
        """What the views measure, and the cost, with a row for each member."""
        # Set each time, because a user's code may have changed them.
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
        if cohort.weights_kind == KEPT:
            # Members that were measured without being kept lack this mark, and so are made again.
            views = [*views, View("was-kept", lambda models, members: {})]
        with self._hold(cohort):
            cached = {view.name: self.cache.load(cohort.key, view.name, range(count)) for view in views}
            missing = [member for member in range(count) if any(member not in each for each in cached.values())]
            entries = {member: _merged(cached, member) for member in range(count) if member not in missing}
            each_needs = sum(view.bytes for view in views) + self.weight_bytes * cohort.keep_weights
            self.cache.check_room(len(missing) * each_needs)
            log.info("%s: %d cached, %d to make", cohort.label, count - len(missing), len(missing))
            latest = entries
            while missing and not any(map(_has_diverged, latest.values())):
                group = self._next_group(cohort, missing)
                report = partial(self._report, cohort, count - len(missing), len(group), count)
                try:
                    latest = self._build(cohort, group, views, cached, report)
                except torch.OutOfMemoryError:
                    if len(group) == 1:
                        raise
                    self._shrink(len(group))
                else:
                    entries |= latest
                    missing = missing[len(group) :]
        made = [entries[member] for member in sorted(entries)]
        return {name: torch.stack([entry[name] for entry in made]) for name in made[0]}

    def weights(self, cohort: Cohort, members: Sequence[int]) -> list[Weights]:
        """Trained weights. Those that the cache has lost are trained again."""
        with self._hold(cohort):
            entries = self.cache.load(cohort.key, "weights", members)
            if lost := [member for member in members if member not in entries]:
                log.info("%s: %d to make again", cohort.label, len(lost))
                *_, (_, models, _) = self._train(cohort, lost, partial(self.report, cohort.label))
                entries |= _weights_entries(models, lost, {})
        return [_weights_of(entries[member]) for member in members]

    @property
    def _eval_batch(self) -> int:
        """The same for a group that is not full, so that equal weights give equal margins bit for bit."""
        return max(1, self.eval_size // self.group_size)

    @contextmanager
    def _hold(self, cohort: Cohort) -> Iterator[None]:
        """A view may ask for the weights of the very cohort that it measures."""
        if cohort.key in self._held:
            yield
            return
        with self.cache.hold(cohort.key, cohort.about, lambda: self.report(f"waiting for {cohort.label}", 0)):
            self._held.add(cohort.key)
            try:
                yield
            finally:
                self._held.remove(cohort.key)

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
        views: Sequence[View],
        cached: dict[str, dict[int, Entry]],
        report: Callable[[float], None],
    ) -> dict[int, Entry]:
        report(0)
        restored = self._restored(cohort, members, report)
        for key, models, cost in restored or self._train(cohort, members, report):
            for view in views:
                if restored and all(member in cached[view.name] for member in members):
                    continue
                values = {name: rows.cpu() for name, rows in view.measure(models, members).items()}
                entries = {
                    member: {name: rows[at] for name, rows in values.items()} | cost
                    for at, member in enumerate(members)
                }
                self.cache.save(key, view.name, entries)
                cached[view.name] |= entries
        return {member: _merged(cached, member) for member in members}

    def _restored(
        self, cohort: Cohort, members: list[int], report: Callable[[float], None]
    ) -> list[tuple[str, Ensemble, Entry]]:
        """The group as it was trained before, if all its weights were kept."""
        saved = self.cache.load(cohort.key, cohort.weights_kind, members) if cohort.restores else {}
        if len(saved) < len(members):
            return []
        models = cohort.start(members)
        models.meter = Meter(report)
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
                self.cache.save(key, cohort.weights_kind, _weights_entries(models, members, cost))
            yield key, models, cost
            meter.passes, resumed = passes, time.perf_counter()


def _merged(cached: dict[str, dict[int, Entry]], member: int) -> Entry:
    return {name: value for entries in cached.values() for name, value in entries[member].items()}


def _has_diverged(entry: Entry) -> bool:
    return "margins" in entry and not entry["margins"].isfinite().all()


def _weights_entries(models: Ensemble, members: list[int], cost: Entry) -> dict[int, Entry]:
    return {
        member: {WEIGHTS_PREFIX + name: weight for name, weight in models.member(at).items()} | cost
        for at, member in enumerate(members)
    }


def _weights_of(entry: Entry) -> Weights:
    return {name.removeprefix(WEIGHTS_PREFIX): tensor for name, tensor in entry.items() if name not in _COST}
