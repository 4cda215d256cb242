"""Settles which benchmark each file goes to."""

from collections.abc import Iterator
from itertools import count

from store.bundle import Bundle
from store.database import Connection, Store
from store.errors import StoreError
from store.importing.ledger import read_ledger
from store.importing.plan import Item, Plan
from store.importing.rows import digest_of
from store.importing.saving_bundles import newcomers, stored_apart_from
from store.results import (
    benchmark_id,
    read_benchmarks,
)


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


def _home_of(connection: Connection, item: Item, bundle: Bundle, before: str | None) -> str:
    """The benchmark of its name, unless that would overwrite results or mix it with something else."""
    query = "SELECT source FROM benchmarks WHERE id = ?"
    for name in _variants(before or benchmark_id(connection, bundle.benchmark)):
        stored = stored_apart_from(connection, name, item.identity)
        is_alike = connection.execute(query, [name]).fetchall() == [(bundle.benchmark.source,)]
        is_related = bundle.benchmark.source != "imported" or any(each.id in stored for each in bundle.results)
        fits = name == before or (is_alike and is_related)
        if not stored or (fits and not any(result.id in stored for result in newcomers(bundle, stored))):
            return name
    raise AssertionError
