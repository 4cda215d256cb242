"""Takes the files of one import through reading and deciding, without touching the store."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from store.errors import StoreError
from store.export.bundle import Bundle, is_bundle, read_bundle
from store.importing.deciding.margins import MarginSet, sort_arrays, speaks_of_margins
from store.importing.deciding.results import ResultTable, decide
from store.importing.files import find_files
from store.importing.options import Answers, NoResults, Options, Question, as_flag
from store.importing.readers import arrays
from store.importing.readers.arrays import Array
from store.importing.readers.formats import open_unlearning
from store.importing.readers.registry import read_tables
from store.importing.vocabulary import names
from store.importing.vocabulary.metrics import sounds_measured
from store.metrics import Direction

_GENERIC_NAME = re.compile(r"(all|eval|final)?(results?|outputs?|metrics|scores|summary|readme|tables?|data|evals?)")
_WHY_UNUSED = {
    "method": "every result has a method already, which --column NAME=config would set aside",
    "scale": "no column is a known metric, though --scale NAME=SCALE sets any column's unit",
}


@dataclass
class Item:
    """What goes in whole or not at all: a file, or the margin arrays together."""

    path: Path
    benchmark: str = ""
    """The name that its path or content suggests, until `choose_benchmarks` settles it."""
    is_shared: bool = False
    """It is one run among many, and joins a benchmark of that name."""
    tables: list[ResultTable] = field(default_factory=list)
    bundle: Bundle | None = None
    margin_sets: list[MarginSet] = field(default_factory=list)
    problem: StoreError | None = None
    answers: Answers = field(default_factory=dict)
    """Those that it was read with."""
    remembered: Answers = field(default_factory=dict)
    """Those of them that come from an earlier import."""

    def __len__(self) -> int:
        in_bundle = len(self.bundle.results) if self.bundle else 0
        return in_bundle + len(self.margin_sets) + sum(len(table.rows) for table in self.tables)

    @property
    def identity(self) -> str:
        """The same for every name of one file, and for a SUMMARY and its EVAL."""
        return readable(open_unlearning.summary_path(self.path) or self.path)


@dataclass
class ImportPlan:
    """What an import would bring in, file by file."""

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


def make_plan(paths: Sequence[Path], options: Options, remembered: Mapping[str, Answers] | None = None) -> ImportPlan:
    """`remembered` has the answers that files were imported with before, by their identity."""
    plan, found_arrays, files = ImportPlan([], []), list[Array](), find_files(paths)
    remembered = remembered or {}
    for path, folder in files.items():
        item = Item(path)
        with _reading(item, options, remembered) as own_options:
            if path.suffix.lower() in arrays.SUFFIXES:
                found_arrays += arrays.arrays_in(path)
                continue
            _read(item, own_options, is_named=folder is None)
        if folder and isinstance(item.problem, NoResults):
            plan.passed_over.append(item)
        else:
            plan.items.append(item)
    _pool_runs(plan.ready, files)
    if found_arrays:
        item = _margins(found_arrays, options, remembered)
        is_meant = any(not files[each.path] or speaks_of_margins(each.path) for each in found_arrays)
        if item.problem and plan.items and not is_meant:
            item.problem = NoResults("No array's name speaks of margins. Import them by name if they are.")
        (plan.passed_over if isinstance(item.problem, NoResults) else plan.items).append(item)
    if not plan.items:
        reasons = [f"{item.path.name}: {item.problem}" for item in plan.passed_over[:1]]
        raise StoreError("\n".join([f"There are no result files in {', '.join(map(str, paths))}.", *reasons]))
    if not plan.refused:
        _check_all_used(options, plan.items)
    return plan


@contextmanager
def _reading(item: Item, options: Options, remembered: Mapping[str, Answers]) -> Iterator[Options]:
    """Gives the options that hold for an item, and records on it which were used and what went wrong."""
    own = options.for_file(remembered.get(item.identity, {}))
    try:
        yield own
    except StoreError as problem:
        item.problem = problem
    except (OSError, UnicodeError) as error:
        item.problem = StoreError(f"It cannot be read: {getattr(error, 'strerror', error)}.")
    item.answers = own.used
    item.remembered = {topic: answer for topic, answer in own.used.items() if topic not in options.answers}
    if item.remembered and type(item.problem) in (StoreError, NoResults):
        flags = " ".join(as_flag(*each) for each in item.remembered.items())
        item.problem = StoreError(f"{item.problem}\nIt was read with {flags}, as before. --ask-again forgets that.")


def _check_all_used(options: Options, items: list[Item]) -> None:
    """An option that would change nothing is a mistake, most likely in a name."""
    used = {topic for item in items for topic in item.answers}
    for (option, subject), answer in options.answers.items():
        if (option, subject) in used:
            continue
        if subject:
            raise StoreError(f"--{option} names {subject!r}, which is not there. --dry-run without it shows what is.")
        why = _WHY_UNUSED.get(option, "no file here is of the kind that it is for")
        raise StoreError(f"{as_flag((option, subject), answer)} would change nothing: {why}. Leave it out.")


def _read(item: Item, options: Options, is_named: bool) -> None:
    path = item.path
    if is_bundle(path):
        item.bundle = read_bundle(path)
        item.benchmark = item.bundle.benchmark.id
        return
    name = _name_of(path)
    default_method = name if name == path.stem else path.parent.name
    left_out = []
    for table in read_tables(path):
        try:
            item.tables.append(decide(table, path, default_method, options))
        except NoResults as problem:
            left_out.append((table, problem))
    if not item.tables:
        raise left_out[0][1]
    nameless = [each for each in item.tables if "method" not in each.uses.values() and not each.source.method]
    if 0 < len(nameless) < len(item.tables) and not options.get("method"):
        item.tables = [each for each in item.tables if "method" in each.uses.values() or each.source.method]
        left_out += [(each.source, NoResults("It names no method. --method NAME keeps it.")) for each in nameless]
    item.tables[0].notes.extend(f"The table at {table.where(0)} is left out. {why}" for table, why in left_out if table)
    if not is_named and not any(map(_looks_like_results, item.tables)):
        raise NoResults("It names no method or metric. Import it by name if it holds results.")
    _check_directions(item.tables)
    benchmark = item.tables[0].source.benchmark
    item.benchmark, item.is_shared = _slug(benchmark or name), bool(benchmark)


def _looks_like_results(table: ResultTable) -> bool:
    has_method = table.source.method or "method" in table.uses.values()
    has_direction = any(each.metric.direction is not Direction.UNKNOWN for each in table.metrics)
    return bool(has_method or has_direction or any(sounds_measured(each.column) for each in table.metrics))


def _check_directions(tables: list[ResultTable]) -> None:
    """An arrow in one table holds for the others, unless they have another."""
    seen: dict[str, Direction] = {}
    for metric in (each.metric for table in tables for each in table.metrics):
        if not metric.stated:
            continue
        if seen.setdefault(metric.key, metric.direction) != metric.direction:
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
    runs = [item for item in items if not item.is_shared and len(_methods_in(item)) == 1]
    if len(runs) == 1 < len(items):
        return
    named = [item.path.parent for item in runs if folders[item.path] is None]
    for item in runs:
        if folder := folders[item.path] or (Path(os.path.commonpath(named)) if len(named) > 1 else None):
            item.benchmark, item.is_shared = _slug(folder.name), True


def _methods_in(item: Item) -> set[str]:
    return {method for table in item.tables for method in table.rows["method"].unique()}


def _margins(found: list[Array], options: Options, remembered: Mapping[str, Answers]) -> Item:
    folder = Path(os.path.commonpath([array.path.parent for array in found]))
    item = Item(found[0].path if len({array.path for array in found}) == 1 else folder, _slug(folder.name), True)
    with _reading(item, options, remembered) as own_options:
        item.margin_sets = sort_arrays(found, own_options)
        # The engine scores them later, by the convention that this records among the item's answers.
        own_options.get("convention")
    return item
