"""Puts what was read into the store. The tables of one import go in together, in one transaction."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import polars as pl
import pyarrow as pa

from store.bundle import Bundle, unpack_margins
from store.database import Connection, Store
from store.errors import StoreError
from store.importing.ledger import Entry, enter_files, read_ledger
from store.importing.plan import Item, Plan
from store.importing.rows import digest_of, metrics_of, rows_of
from store.metrics import Direction, Metric
from store.results import (
    RESULT_COLUMNS,
    Benchmark,
    Result,
    benchmark_id,
    read_benchmarks,
    read_metrics,
    replace_metrics,
    save_benchmark,
    save_results,
)

# DuckDB gives each Arrow batch to one thread.
_ROWS_FOR_A_THREAD = 8192


@dataclass(frozen=True)
class Outcome:
    item: Item
    change: str
    """added, replaced, unchanged, or `a copy of <file>`."""


def choose_benchmarks(store: Store, plan: Plan, given: str | None) -> None:
    """Without `given`, a file goes where it went before, else to a benchmark that is its own."""
    if given is not None and not given.strip():
        raise StoreError("A benchmark's id cannot be empty.")
    with store.read() as connection:
        live, ledger = {each.id.lower(): each for each in read_benchmarks(connection)}, read_ledger(connection)
        by_file = {entry.file: entry.benchmark for entry in reversed(ledger)}
        by_digest = {entry.digest: entry.benchmark for entry in reversed(ledger) if entry.results}
        taken = set(live)
        for item in plan.ready:
            if given:
                item.benchmark = live[name].id if (name := given.strip().lower()) in live else given.strip()
            elif item.bundle:
                item.benchmark = _home_of(connection, item, item.bundle, by_file.get(item.identity))
            elif before := by_file.get(item.identity) or (item.readings and by_digest.get(digest_of(item))):
                item.benchmark = before
            else:
                is_joinable = {name for name, each in live.items() if each.source == "imported"} | (taken - set(live))
                closed = taken - is_joinable if item.is_shared else taken
                item.benchmark = next(name for name in _variants(item.benchmark) if name not in closed)
            taken.add(item.benchmark.lower())


def _variants(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def save_tables(store: Store, items: Sequence[Item]) -> list[Outcome]:
    if not items:
        return []
    digests = [digest_of(item) for item in items]
    with store.write("results") as connection:
        ledger = read_ledger(connection)
        by_file = {(entry.benchmark, entry.file): entry for entry in ledger}
        by_digest = {(entry.benchmark, entry.digest): entry for entry in ledger if entry.results}
        outcomes, new, replaced = [], [], []
        rewritten = {(item.benchmark, item.identity): digest for item, digest in zip(items, digests, strict=True)}
        for item, digest in zip(items, digests, strict=True):
            before, twin = by_file.get((item.benchmark, item.identity)), by_digest.get((item.benchmark, digest))
            has_twin = (
                twin and twin.file != item.identity and rewritten.get((twin.benchmark, twin.file), digest) == digest
            )
            if before and (before.digest, before.results) == (digest, len(item)):
                change = "unchanged"
            elif twin and has_twin and twin.results == len(item) and Path(twin.file).exists():
                change = f"a copy of {twin.file}"
                replaced += [before.id] if before else []
            else:
                change = "replaced" if (before and before.results) or has_twin else "added"
                replaced += [twin.id] if twin and has_twin else []
                new.append((item, digest))
                by_digest[item.benchmark, digest] = Entry(0, item.benchmark, item.identity, digest, len(item))
            outcomes.append(Outcome(item, change))
        ids = enter_files(connection, [(item.benchmark, item.identity, digest) for item, digest in new], replaced)
        for benchmark in dict.fromkeys(item.benchmark for item in items):
            own = [item for item in items if item.benchmark == benchmark]
            _describe_benchmark(
                connection, benchmark, own, has_changed=any(item.benchmark == benchmark for item, _ in new)
            )
        if new:
            rows = pa.concat_tables(rows_of(item, each) for (item, _), each in zip(new, ids, strict=True))
            batches = rows.combine_chunks().to_batches(_ROWS_FOR_A_THREAD)
            connection.register("new_rows", pa.Table.from_batches(batches, rows.schema))
            connection.execute("INSERT INTO results BY NAME SELECT * FROM new_rows")
    return outcomes


def _describe_benchmark(connection: Connection, benchmark: str, items: list[Item], has_changed: bool) -> None:
    """Runs between taking the old rows out and putting the new ones in, to see which metrics others still need."""
    about = f"Imported from {items[0].path.name if len(items) == 1 else 'several files'}"
    save_benchmark(connection, Benchmark(benchmark, benchmark, "imported", about.encode(errors="replace").decode()), [])
    readings = [reading for item in items for reading in item.readings]
    given = {each.metric.key for reading in readings for each in reading.measures if each.is_direction_given}
    if not has_changed and not given:
        return
    query = "SELECT DISTINCT unnest(map_keys(metrics)) FROM results WHERE benchmark = ?"
    needed = {key for (key,) in connection.execute(query, [benchmark]).fetchall()}
    old = {(metric.key, metric.only_group): metric for metric in read_metrics(connection, benchmark)}
    metrics = {place: metric for place, metric in old.items() if metric.key in needed}
    for metric in metrics_of(readings):
        place = metric.key, metric.only_group
        metrics[place] = _merged(old.get(place, metric), metric, given, is_shared=metric.key in needed)
    # A headline that cannot rank gives way to one that can.
    ordered = sorted(metrics.values(), key=lambda metric: metric.direction is Direction.UNKNOWN)
    replace_metrics(connection, benchmark, ordered)


def _merged(old: Metric, new: Metric, given: Collection[str], is_shared: bool) -> Metric:
    """A direction that the user has set stays, unless the file now states another."""
    is_restated = not is_shared and new.stated != old.stated
    source = new if new.key in given or old.direction is Direction.UNKNOWN or is_restated else old
    return replace(old if is_shared else new, direction=source.direction, target=source.target, stated=source.stated)


def _stored(connection: Connection, benchmark: str, file: str) -> dict[str, Result]:
    """The benchmark's results, less those that this file brought."""
    query = f"""
        SELECT {RESULT_COLUMNS} FROM results WHERE benchmark = $1 AND deleted IS NULL
        AND coalesce(import_id, 0) NOT IN (SELECT id FROM imports WHERE benchmark = $1 AND file = $2)
    """
    rows = pl.DataFrame(connection.sql(query, params=[benchmark, file])).iter_rows()
    return {result.id: result for result in map(Result.from_row, rows)}


def _newcomers(bundle: Bundle, stored: dict[str, Result]) -> list[Result]:
    """Published results are in every store. Elsewhere than in their own benchmark, they are imported ones."""
    results = [
        replace(result, source="imported") if result.source == "reported" else result
        for result in bundle.results
        if result.source != "reported" or result.id not in stored
    ]
    return [result for result in results if stored.get(result.id) != result]


def _home_of(connection: Connection, item: Item, bundle: Bundle, before: str | None) -> str:
    """The benchmark of its name, unless that would overwrite results or mix it with something else."""
    query = "SELECT source FROM benchmarks WHERE id = ?"
    for name in _variants(before or benchmark_id(connection, bundle.benchmark)):
        stored = _stored(connection, name, item.identity)
        is_alike = connection.execute(query, [name]).fetchall() == [(bundle.benchmark.source,)]
        is_related = bundle.benchmark.source != "imported" or any(each.id in stored for each in bundle.results)
        fits = name == before or (is_alike and is_related)
        if not stored or (fits and not any(result.id in stored for result in _newcomers(bundle, stored))):
            return name
    raise AssertionError


def save_bundle(store: Store, item: Item, bundle: Bundle) -> Outcome:
    unpack_margins(store, item.path, bundle)
    with store.write("results") as connection:
        everything, stored = _stored(connection, item.benchmark, ""), _stored(connection, item.benchmark, item.identity)
        results = _newcomers(bundle, stored)
        if clash := next((result for result in results if result.id in stored), None):
            raise StoreError(f"It would overwrite {clash.method} in {item.benchmark}. Choose another benchmark.")
        if everything == stored | {result.id: result for result in results}:
            return Outcome(item, "unchanged")
        benchmark = bundle.benchmark
        if benchmark_id(connection, benchmark) != item.benchmark:
            source = "imported" if benchmark.source == "reported" else benchmark.source
            benchmark = replace(benchmark, id=item.benchmark, title=item.benchmark, source=source, fingerprint=None)
        [import_id] = enter_files(connection, [(item.benchmark, item.identity, "")])
        if not stored:
            replace_metrics(connection, item.benchmark, [])
        save_benchmark(connection, benchmark, bundle.metrics)
        save_results(connection, item.benchmark, results, import_id)
    return Outcome(item, "replaced" if len(everything) > len(stored) else "added")
