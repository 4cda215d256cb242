"""Builds cohorts in groups, and caches their members one by one."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import torch

from engine.cache import KEPT, WEIGHTS_PREFIX, Cache, Entry, Save
from engine.cohort import Cohort, Crew, Deliveries, Order, Outputs, Report, View
from engine.ensemble import Ensemble, Meter, Weights
from engine.request import QUICK_MODELS

Measured = dict[str, dict[int, Entry]]
"""By view and member."""
Steps = Generator[tuple[list[int], Measured], None, None]

_COST = ("passes", "seconds")
_INCOMPLETE = "incomplete"
"""Marks kept weights that do not describe their model, and so cannot stand in for it."""

log = logging.getLogger(__name__)


@dataclass
class Workshop:
    """Builds cohorts on one device, or has a crew build them."""

    cache: Cache
    group_size: int
    eval_size: int
    weight_bytes: int
    report: Report
    crew: Crew | None = None
    remote_hardware: str = ""
    """The crew's, if it is not this machine's."""
    _held: set[str] = field(default_factory=set)

    def outputs(self, cohort: Cohort, count: int, views: Sequence[View]) -> Outputs:
        """One of the views gives margins."""
        made = self.collect(cohort, count, views)
        return Outputs(made.pop("margins"), made.pop("correct"), made.pop("passes"), made.pop("seconds"), made)

    def collect(self, cohort: Cohort, count: int, views: Sequence[View]) -> Entry:
        """What the views measure, and the cost, for the first `count` members or until a group diverges."""
        if cohort.weights_kind == KEPT:
            # Members that were measured without being kept lack this mark, and so are made again.
            views = [*views, View("was-kept", _nothing)]
        with self._hold(cohort):
            found = {view.name: self.cache.load(cohort.key, view.name, range(count)) for view in views}
            missing = [member for member in range(count) if any(member not in each for each in found.values())]
            each_needs = sum(view.bytes for view in views) + self.weight_bytes * cohort.keep_weights
            self.cache.check_room(len(missing) * each_needs)
            log.info("%s: %d cached, %d to make", cohort.label, count - len(missing), len(missing))
            if not _has_diverged(found):
                made = self.make(cohort, views, {name: set(each) for name, each in found.items()}, missing, count)
                found = {name: each | made[name] for name, each in found.items()}
        whole = [member for member in range(count) if all(member in each for each in found.values())]
        rows = [{name: row for each in found.values() for name, row in each[member].items()} for member in whole]
        return {name: torch.stack([row[name] for row in rows]) for name in rows[0]}

    def weights(self, cohort: Cohort, members: Sequence[int]) -> list[Weights]:
        """Trained weights. Those that the cache has lost are trained again."""
        with self._hold(cohort):
            entries = self.cache.load(cohort.key, "weights", members)
            if lost := [member for member in members if member not in entries]:
                log.info("%s: %d to make again", cohort.label, len(lost))
                self.make(cohort, [], {}, lost, len(lost))
                entries |= self.cache.load(cohort.key, "weights", lost)
        return [_weights_of(entries[member]) for member in members]

    def make(
        self, cohort: Cohort, views: Sequence[View], cached: dict[str, set[int]], missing: list[int], count: int
    ) -> Measured:
        """Trains or restores members of `count`, measures and caches them. `cached` has those that each view has."""
        made: Measured = {view.name: {} for view in views}

        def report(under_way: float) -> None:
            self.report(cohort.label, (count - len(missing) + under_way) / count)

        while missing:
            groups = self._groups(cohort, missing)
            if self.crew and self.crew.takes(cohort, len(groups)):
                steps = self._received(
                    cohort, self.crew.carry_out(cohort, groups, partial(self._order, cohort, views, cached), report)
                )
            else:
                members = groups[0][:1] if cohort.runs_user_code else groups[0]
                steps = self._build(cohort, views, cached, members, report)
            with closing(steps):
                for members, latest in steps:
                    missing = [member for member in missing if member not in members]
                    made = {name: each | latest.get(name, {}) for name, each in made.items()}
                    if _has_diverged(latest):
                        return made
        return made

    @property
    def eval_batch(self) -> int:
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

    def _groups(self, cohort: Cohort, missing: list[int]) -> list[list[int]]:
        """Groups have fixed borders, so that a resumed or spread run forms the same ones as an unbroken run."""

        def block(member: int) -> tuple[int, bool]:
            return member // self.group_size, cohort.quick_members_apart and member < QUICK_MODELS

        return [list(group) for _, group in groupby(missing, block)]

    def _order(self, cohort: Cohort, views: Sequence[View], cached: dict[str, set[int]], members: list[int]) -> Order:
        given: list[Save] = [
            (key, "weights", {member: _prefixed(each) for member, each in weights.items()})
            for key, weights in (cohort.reads(members) if cohort.reads else {}).items()
        ]
        return Order(
            cohort, views, cached, members, [*given, (cohort.key, cohort.weights_kind, self._kept(cohort, members))]
        )

    def _received(self, cohort: Cohort, deliveries: Deliveries) -> Steps:
        with closing(deliveries):
            for members, saves in deliveries:
                measured: Measured = {}
                for key, kind, entries in saves:
                    self.cache.save(key, kind, entries)
                    if key == cohort.key:
                        measured.setdefault(kind, {}).update(entries)
                yield members, measured

    def _build(
        self,
        cohort: Cohort,
        views: Sequence[View],
        cached: dict[str, set[int]],
        members: list[int],
        report: Callable[[float], None],
    ) -> Steps:
        """Yields once or, if the group is too large for the memory, makes the groups smaller."""

        def report_share(share: float) -> None:
            report(share * len(members))

        report(0)
        measured: Measured = {}
        try:
            if restored := self._restored(cohort, members, report_share):
                views = [view for view in views if not cached[view.name].issuperset(members)]
            for key, models, cost in restored or self._train(cohort, members, report_share):
                for view in views:
                    values = {name: rows.cpu() for name, rows in view.measure(models, members).items()}
                    measured[view.name] = {
                        member: {name: rows[at] for name, rows in values.items()} | cost
                        for at, member in enumerate(members)
                    }
                    self.cache.save(key, view.name, measured[view.name])
        except torch.OutOfMemoryError:
            if len(members) == 1:
                raise
            self.group_size, self.eval_size = len(members) // 2, max(1, self.eval_size // 2)
            log.warning("Out of memory with %d models at once; going on with %d", len(members), self.group_size)
        else:
            yield members, measured

    def _kept(self, cohort: Cohort, members: list[int]) -> dict[int, Entry]:
        entries = self.cache.load(cohort.key, cohort.weights_kind, members) if cohort.restores else {}
        return {member: entry for member, entry in entries.items() if _INCOMPLETE not in entry}

    def _restored(
        self, cohort: Cohort, members: list[int], report: Callable[[float], None]
    ) -> list[tuple[str, Ensemble, Entry]]:
        """The group as it was trained before, if all its weights were kept."""
        if len(saved := self._kept(cohort, members)) < len(members):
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
                self._save_weights(key, cohort.weights_kind, models, members, cost)
            yield key, models.replacement or models, cost
            meter.passes, resumed = passes, time.perf_counter()

    def _save_weights(self, key: str, kind: str, models: Ensemble, members: list[int], cost: Entry) -> None:
        if models.replacement:
            if kind != KEPT:
                return
            log.info("The kept weights of model %d lack what the method changed besides weights", members[0])
            models, cost = models.replacement, cost | {_INCOMPLETE: torch.tensor(True)}
        self.cache.save(key, kind, {member: _prefixed(models.member(at)) | cost for at, member in enumerate(members)})


def _nothing(models: Ensemble, members: Sequence[int]) -> Entry:
    return {}


def _has_diverged(measured: Measured) -> bool:
    entries = (entry for each in measured.values() for entry in each.values())
    return any("margins" in entry and not entry["margins"].isfinite().all() for entry in entries)


def _prefixed(weights: Weights) -> Entry:
    return {WEIGHTS_PREFIX + name: weight for name, weight in weights.items()}


def _weights_of(entry: Entry) -> Weights:
    return {name.removeprefix(WEIGHTS_PREFIX): tensor for name, tensor in entry.items() if name not in _COST}
