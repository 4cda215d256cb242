"""Settles which benchmark each file goes to, and completes its tables with what that benchmark holds."""

from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

import polars as pl

from store.db.database import Connection, Store
from store.db.results import (
    benchmark_id,
    read_benchmarks,
)
from store.errors import StoreError
from store.export.bundle import Bundle
from store.importing.deciding.benchmark import StoredResults, decide_together
from store.importing.deciding.retrain_scores import RetrainRun
from store.importing.plan import ImportPlan, Item
from store.importing.saving.bundles import Contents, ledger_digest, read_contents
from store.importing.saving.ledger import Entry, read_ledger
from store.importing.saving.rows import digest_of


def choose_benchmarks(store: Store, plan: ImportPlan, given: str | None) -> None:
    """Without `given`, a file goes where it went before, else to a benchmark that is its own."""
    if given is not None and not given.strip():
        raise StoreError("A benchmark's id cannot be empty.")
    with store.read() as connection:
        live, ledger = {each.id.lower(): each for each in read_benchmarks(connection)}, read_ledger(connection)
        by_file = {entry.file: entry for entry in reversed(ledger)}
        by_digest = {entry.digest: entry.benchmark for entry in reversed(ledger) if entry.results}
        taken, planned = set(live), dict[str, Contents]()
        for item in plan.ready:
            if given:
                item.benchmark = live[name].id if (name := given.strip().lower()) in live else given.strip()
            elif item.bundle:
                for_tables = taken - set(live) - {name.lower() for name in planned}
                item.benchmark = _home_of(connection, item, item.bundle, ledger, planned, for_tables)
            elif before := _corrected(connection, item, by_file) or (item.tables and by_digest.get(digest_of(item))):
                item.benchmark = before
            else:
                is_joinable = {name for name, each in live.items() if each.source == "imported"} | (taken - set(live))
                is_joinable -= {name.lower() for name in planned}
                closed = taken - is_joinable if item.is_shared else taken
                if item.benchmark in closed and item.tables:
                    item.tables[0].notes.append(f"The name {item.benchmark!r} is taken. --benchmark chooses another.")
                item.benchmark = next(name for name in _variants(item.benchmark) if name not in closed)
            taken.add(item.benchmark.lower())
        by_benchmark: dict[str, list[Item]] = {}
        for item in plan.ready:
            if item.tables:
                by_benchmark.setdefault(item.benchmark, []).append(item)
        stored = {
            name: _stored_results(connection, name, items, ledger)
            for name, items in by_benchmark.items()
            if name.lower() in live
        }
    for name, items in by_benchmark.items():
        decide_together([table for item in items for table in item.tables], stored.get(name, StoredResults()))


def _stored_results(connection: Connection, benchmark: str, items: list[Item], ledger: list[Entry]) -> StoredResults:
    """Without the rows that these items will replace."""
    files = {item.identity for item in items}
    replaced = [entry.id for entry in ledger if entry.file in files]
    rows = """
        FROM results WHERE benchmark = ? AND source = 'imported' AND deleted IS NULL
        AND coalesce(import_id, 0) NOT IN (SELECT unnest(?::INTEGER[]))
    """
    query = f"""SELECT "group", bool_or(role != 'method') {rows} GROUP BY ALL"""
    groups = dict(connection.execute(query, [benchmark, replaced]).fetchall())
    query = f"""SELECT "group", coalesce(details ->> 'file', ''), metrics['mia_min_k'] {rows} AND role = 'retrain'"""
    retrains = connection.execute(query, [benchmark, replaced]).fetchall()
    runs = [RetrainRun(group, Path(file), auc) for group, file, auc in retrains]
    return StoredResults(list(groups), runs, any(groups.values()))


def _variants(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _corrected(connection: Connection, item: Item, by_file: dict[str, Entry]) -> str | None:
    """Where a file of this name went before, unless the two share no method and no figure: that is no correction."""
    if (entry := by_file.get(item.identity)) is None:
        return None
    if not item.tables or not entry.results:
        return entry.benchmark
    query = "SELECT method, role, map_values(metrics) AS figures FROM results WHERE import_id = ?"
    old = pl.DataFrame(connection.sql(query, params=[entry.id]))
    methods = old.filter(role="method")["method"].implode()
    # References often score 0 or 100, which shows no kinship.
    figures = old["figures"].explode().drop_nulls()
    figures = figures.filter(~figures.is_in([0.0, 1.0, 100.0])).implode()
    for table in item.tables:
        if table.rows["method"].is_in(methods).any() or any(each.values.is_in(figures).any() for each in table.metrics):
            return entry.benchmark
    return None if (old["role"] == "method").any() else entry.benchmark


def _home_of(
    connection: Connection,
    item: Item,
    bundle: Bundle,
    ledger: list[Entry],
    planned: dict[str, Contents],
    closed: set[str],
) -> str:
    """Where it or an earlier export of its benchmark went, else under its own name, if that overwrites nothing.

    `planned` has what the benchmarks will hold after the import's earlier bundles.
    """
    digest = ledger_digest(bundle)
    before = [entry.benchmark for entry in ledger if entry.digest == digest]
    before += [entry.benchmark for entry in ledger if entry.file == item.identity]
    own = (name for name in _variants(benchmark_id(connection, bundle.benchmark)) if name.lower() not in closed)
    for name, may_be_new in chain(((name, False) for name in dict.fromkeys(before)), ((name, True) for name in own)):
        contents = planned.get(name) or read_contents(connection, name)
        if (may_be_new and not contents.results) or (contents.is_benchmark_of(bundle) and not contents.clash(bundle)):
            contents.add(bundle)
            planned[name] = contents
            return name
    raise AssertionError
