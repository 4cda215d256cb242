"""Puts tables into the store. Those of one import go in together, in one transaction."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from store.db.database import Connection, Store
from store.db.results import (
    BenchmarkInfo,
    read_metrics,
    replace_metrics,
    save_benchmark,
)
from store.importing.deciding.headings import headline_unfitness
from store.importing.plan import Item
from store.importing.saving.ledger import Entry, enter_files, read_ledger
from store.importing.saving.rows import digest_of, metrics_of, rows_of
from store.metrics import Direction, Metric

# DuckDB gives each Arrow batch to one thread.
_ROWS_FOR_A_THREAD = 8192


@dataclass(frozen=True)
class Outcome:
    """What saving did with one item."""

    item: Item
    change: str
    """added, replaced, unchanged, or `a copy of <file>`."""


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
        by_benchmark, changed = defaultdict(list), {item.benchmark for item, _ in new}
        for item in items:
            by_benchmark[item.benchmark].append(item)
        for benchmark, own in by_benchmark.items():
            _describe_benchmark(connection, benchmark, own, has_changed=benchmark in changed)
        query = "SELECT DISTINCT benchmark, id[:12] FROM results WHERE benchmark IN (SELECT unnest(?::VARCHAR[]))"
        taken = set(connection.execute(query, [list(changed)]).fetchall())
        tables = (table for (item, _), each in zip(new, ids, strict=True) for table in rows_of(item, each, taken))
        for (schema, selection), alike in groupby(tables, lambda each: (each[0].schema, each[1])):
            batches = pa.concat_tables(rows for rows, _ in alike).combine_chunks().to_batches(_ROWS_FOR_A_THREAD)
            connection.register("new_rows", pa.Table.from_batches(batches, schema))
            connection.execute(f"INSERT INTO results BY NAME SELECT {selection} FROM new_rows")
    return outcomes


def _describe_benchmark(connection: Connection, benchmark: str, items: list[Item], has_changed: bool) -> None:
    """Runs between taking the old rows out and putting the new ones in, to see which metrics others still need."""
    about = f"Imported from {items[0].path.name if len(items) == 1 else 'several files'}"
    save_benchmark(
        connection, BenchmarkInfo(benchmark, benchmark, "imported", about.encode(errors="replace").decode()), []
    )
    tables = [table for item in items for table in item.tables]
    given = {each.metric.key for table in tables for each in table.metrics if each.is_direction_given}
    if not has_changed and not given:
        return
    query = "SELECT DISTINCT unnest(map_keys(metrics)) FROM results WHERE benchmark = ?"
    needed = {key for (key,) in connection.execute(query, [benchmark]).fetchall()}
    old = {(metric.key, metric.only_group): metric for metric in read_metrics(connection, benchmark)}
    metrics = {place: metric for place, metric in old.items() if metric.key in needed}
    for metric in metrics_of(tables):
        place = metric.key, metric.only_group
        metrics[place] = _merged(old.get(place, metric), metric, given, is_shared=metric.key in needed)
    ordered = list(metrics.values())
    if ordered and headline_unfitness(ordered[0]):
        ordered.sort(key=headline_unfitness)
    replace_metrics(connection, benchmark, ordered)


def _merged(old: Metric, new: Metric, given: Collection[str], is_shared: bool) -> Metric:
    """A direction that the user has set stays, unless the file now states another."""
    is_restated = not is_shared and new.stated != old.stated
    source = new if new.key in given or old.direction is Direction.UNKNOWN or is_restated else old
    way = {name: getattr(source, name) for name in ("direction", "target", "stated", "is_chosen")}
    return replace(old if is_shared else new, **way)
