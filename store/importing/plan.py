"""Reads the files of an import, without touching the store."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from store.errors import StoreError
from store.export.bundle import Bundle, is_bundle, read_bundle
from store.importing import arrays, names, open_unlearning
from store.importing.arrays import Array, Ensemble
from store.importing.finding import find_files
from store.importing.formats import read_tables
from store.importing.options import NoResults, Options, Question
from store.importing.reading import Reading, read_table
from store.metrics import Direction

_GENERIC_NAME = re.compile(r"(all|eval|final)?(results?|outputs?|metrics|scores|summary|readme|tables?|data|evals?)")


@dataclass
class Item:
    """What goes in whole or not at all: a file, or the margin arrays together."""

    path: Path
    benchmark: str = ""
    """The name that its path or content suggests, until `saving.choose_benchmarks` settles it."""
    is_shared: bool = False
    """It is one run among many, and joins a benchmark of that name."""
    readings: list[Reading] = field(default_factory=list)
    bundle: Bundle | None = None
    ensembles: list[Ensemble] = field(default_factory=list)
    problem: StoreError | None = None

    def __len__(self) -> int:
        in_bundle = len(self.bundle.results) if self.bundle else 0
        return in_bundle + len(self.ensembles) + sum(len(reading.rows) for reading in self.readings)

    @property
    def identity(self) -> str:
        """The same for every name of one file, and for a SUMMARY and its EVAL."""
        return readable(open_unlearning.summary_path(self.path) or self.path)


@dataclass
class ImportPlan:
    items: list[Item]
    passed_over: list[Item]
    """Files within folders that hold no results."""

    @property
    def ready(self) -> list[Item]:
        return [item for item in self.items if item.problem is None]

    @property
    def refused(self) -> list[Item]:
        return [item for item in self.items if item.problem is not None]

    @property
    def question(self) -> tuple[Path, Question] | None:
        asking = ((item.path, item.problem) for item in self.items if isinstance(item.problem, Question))
        return next(asking, None)


def readable(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")


def make_plan(paths: Sequence[Path], options: Options) -> ImportPlan:
    plan, found_arrays, files = ImportPlan([], []), list[Array](), find_files(paths)
    for path, folder in files.items():
        item = Item(path)
        try:
            if path.suffix.lower() in arrays.SUFFIXES:
                found_arrays += arrays.arrays_in(path)
                continue
            _read(item, options, is_named=folder is None)
        except StoreError as problem:
            item.problem = problem
        except (OSError, UnicodeError) as error:
            item.problem = StoreError(f"It cannot be read: {getattr(error, 'strerror', error)}.")
        (plan.passed_over if folder and isinstance(item.problem, NoResults) else plan.items).append(item)
    _pool_runs(plan.ready, files)
    if found_arrays:
        item = _margins(found_arrays, options)
        is_meant = any(not files[each.path] or arrays.speaks_of_margins(each.path) for each in found_arrays)
        if item.problem and plan.items and not is_meant:
            item.problem = NoResults("No array's name speaks of margins. Import them by name if they are.")
        (plan.passed_over if isinstance(item.problem, NoResults) else plan.items).append(item)
    if not plan.items:
        reasons = [f"{item.path.name}: {item.problem}" for item in plan.passed_over[:1]]
        raise StoreError("\n".join([f"There are no result files in {', '.join(map(str, paths))}.", *reasons]))
    if not plan.refused and (unused := options.unused()):
        option, subject = unused[0]
        raise StoreError(f"--{option} names {subject!r}, which is not there. --dry-run without it shows what is.")
    return plan


def _read(item: Item, options: Options, is_named: bool) -> None:
    path = item.path
    if is_bundle(path):
        item.bundle = read_bundle(path)
        item.benchmark = item.bundle.benchmark.id
        return
    name = _name_of(path)
    tables, problems = read_tables(path), []
    for table in tables:
        try:
            item.readings.append(read_table(table, options, path.parent.name if name != path.stem else name))
        except NoResults as problem:
            problems.append((table, problem))
    if not item.readings:
        raise problems[0][1]
    item.readings[0].notes.extend(
        f"The table at {table.where(0)} is left out. {why}" for table, why in problems if table
    )
    measures = [measure for reading in item.readings for measure in reading.measures]
    is_recognised = any(
        each.metric.direction is not Direction.UNKNOWN or names.is_measured(each.column) for each in measures
    )
    if not is_named and not is_recognised and not any("method" in reading.uses.values() for reading in item.readings):
        raise NoResults("It names no method or metric. Import it by name if it holds results.")
    _check_directions(item.readings)
    item.benchmark, item.is_shared = _slug(item.readings[0].benchmark or name), bool(item.readings[0].benchmark)


def _check_directions(readings: list[Reading]) -> None:
    seen: dict[str, Direction] = {}
    for metric in (measure.metric for reading in readings for measure in reading.measures):
        if (
            metric.direction is not Direction.UNKNOWN
            and seen.setdefault(metric.key, metric.direction) != metric.direction
        ):
            choices = {"higher": "higher is better", "lower": "lower is better"}
            raise Question(
                f"Its tables disagree on which way {metric.key!r} is better.", ("direction", metric.key), choices
            )


def _name_of(path: Path) -> str:
    """results.csv says nothing without its folder."""
    return f"{path.parent.name}-{path.stem}" if _GENERIC_NAME.fullmatch(names.squashed(path.stem)) else path.stem


def _slug(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name.lower()).strip("-.") or "results"


def _pool_runs(items: list[Item], folders: dict[Path, Path | None]) -> None:
    """Files of one method each are compared with one another, under their folder's name."""
    runs = [
        item
        for item in items
        if item.readings
        and not item.is_shared
        and len({m for each in item.readings for m in each.rows["method"].unique()}) == 1
    ]
    if len(runs) == 1 < len(items):
        return
    named = [item.path.parent for item in runs if folders[item.path] is None]
    for item in runs:
        if folder := folders[item.path] or (Path(os.path.commonpath(named)) if len(named) > 1 else None):
            item.benchmark, item.is_shared = _slug(folder.name), True


def _margins(found: list[Array], options: Options) -> Item:
    folder = Path(os.path.commonpath([array.path.parent for array in found]))
    item = Item(found[0].path if len({array.path for array in found}) == 1 else folder, _slug(folder.name), True)
    try:
        item.ensembles = arrays.sort_arrays(found, options)
    except StoreError as problem:
        item.problem = problem
    return item
