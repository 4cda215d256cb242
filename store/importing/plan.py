"""Finds the files of an import and reads each, without touching the store."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from store.bundle import SUFFIX as BUNDLE_SUFFIX
from store.bundle import Bundle, is_bundle, read_bundle
from store.errors import StoreError
from store.importing import arrays, latex, markdown, names, open_unlearning
from store.importing.arrays import Array, Ensemble
from store.importing.delimited import read_delimited
from store.importing.options import NoResults, Options, Question
from store.importing.reading import Reading, read_table
from store.importing.records import read_json, read_parquet
from store.importing.table import MOST_DOCUMENT_BYTES, Table, check_bytes, read_text
from store.metrics import Direction

MOST_FILES = 20_000
MOST_FOLDER_DEPTH = 16
_JSON, _MARKDOWN, _LATEX = (".json", ".jsonl", ".ndjson"), (".md", ".markdown"), (".tex", ".latex")
_PARQUET, _DELIMITED = (".parquet", ".pq"), (".csv", ".tsv", ".tab")
_SUFFIXES = (*_JSON, *_MARKDOWN, *_LATEX, *_PARQUET, *_DELIMITED, ".txt", BUNDLE_SUFFIX, *arrays.SUFFIXES)
_NOT_RESULTS = re.compile(r".*(config|tokenizer|vocab|tokens|merges|trainer_state|\.index\.|metadata|requirements).*")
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
class Plan:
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


def make_plan(paths: Sequence[Path], options: Options) -> Plan:
    plan, found_arrays, files = Plan([], []), list[Array](), _files(paths)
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
        plan.items.append(_margins(found_arrays, options))
    if not plan.items:
        reasons = [f"{item.path.name}: {item.problem}" for item in plan.passed_over[:1]]
        raise StoreError("\n".join([f"There are no result files in {', '.join(map(str, paths))}.", *reasons]))
    if not plan.refused and (unused := options.unused()):
        option, subject = unused[0]
        raise StoreError(f"--{option} names {subject!r}, which is not there. --dry-run without it shows what is.")
    return plan


def _files(paths: Sequence[Path]) -> dict[Path, Path | None]:
    """Each file once, with the folder that it was found in unless it was named itself."""
    files: dict[Path, Path | None] = {}
    for given in paths:
        path = Path(os.path.realpath(os.path.expanduser(given)))
        if not path.is_dir() and not path.is_file():
            raise StoreError(f"There is no file or folder {given}.")
        for file in _walk(path) if path.is_dir() else [path]:
            summary = open_unlearning.summary_path(file)
            files.setdefault(summary if summary and summary.is_file() else file, path if path.is_dir() else None)
            if len(files) > MOST_FILES:
                raise StoreError(
                    f"{given} holds more than {MOST_FILES:,} files to read. Import its folders one by one."
                )
    return files


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    if depth > MOST_FOLDER_DEPTH:
        raise StoreError(f"{folder} lies more than {MOST_FOLDER_DEPTH} folders deep, which is the limit.")
    for path in sorted(folder.iterdir()):
        suffix = path.suffix.lower()
        if path.name.startswith((".", "~$")) or path.name == "site-packages":
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, depth + 1)
        elif suffix in arrays.SUFFIXES:
            yield from [path] * (arrays.speaks_of_margins(path) or _beside_oracles(path))
        elif (
            suffix in _SUFFIXES
            and path.is_file()
            and not (suffix in (".json", ".txt") and _NOT_RESULTS.match(path.name))
        ):
            yield path


def _beside_oracles(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or any(path.parent.glob(f"*oracle*{path.suffix}"))


def _read(item: Item, options: Options, is_named: bool) -> None:
    path = item.path
    if is_bundle(path):
        item.bundle = read_bundle(path)
        item.benchmark = item.bundle.benchmark.id
        return
    name = _name_of(path)
    tables, problems = _tables(path), []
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


def _tables(path: Path) -> list[Table]:
    suffix = path.suffix.lower()
    if open_unlearning.summary_path(path):
        return open_unlearning.read_run(path)
    if suffix in _PARQUET:
        return read_parquet(path)
    if suffix in (".xlsx", ".xls", ".ods", ".zip", ".gz", ".pdf", ".pkl", ".yaml", ".yml"):
        raise NoResults(f"{suffix} files are not read. Save the table as CSV, JSON, Parquet, Markdown or LaTeX.")
    text = read_text(path, *[MOST_DOCUMENT_BYTES] * (suffix in (*_MARKDOWN, *_LATEX)))
    is_open = suffix not in (*_JSON, *_MARKDOWN, *_LATEX, *_DELIMITED)
    for suffixes, reader, has_table in (
        (_LATEX, latex.read_latex, latex.has_table),
        (_MARKDOWN, markdown.read_markdown, markdown.has_table),
    ):
        if suffix in suffixes or (is_open and has_table(text[:MOST_DOCUMENT_BYTES])):
            check_bytes(len(text), MOST_DOCUMENT_BYTES)
            return reader(text)
    is_json = suffix in _JSON or (is_open and re.match(r'\s*(\[\s*)?\{\s*"', text))
    return read_json(text) if is_json else read_delimited(text)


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
