"""Puts a colleague's exported benchmark into the store, overwriting nothing that came from elsewhere."""

from dataclasses import replace

import polars as pl

from store.bundle import Bundle, unpack_margins
from store.database import Connection, Store
from store.errors import StoreError
from store.importing.ledger import enter_files
from store.importing.plan import Item
from store.importing.saving import Outcome
from store.results import (
    RESULT_COLUMNS,
    Result,
    benchmark_id,
    replace_metrics,
    save_benchmark,
    save_results,
)


def stored_apart_from(connection: Connection, benchmark: str, file: str) -> dict[str, Result]:
    """The benchmark's results, less those that this file brought."""
    query = f"""
        SELECT {RESULT_COLUMNS} FROM results WHERE benchmark = $1 AND deleted IS NULL
        AND coalesce(import_id, 0) NOT IN (SELECT id FROM imports WHERE benchmark = $1 AND file = $2)
    """
    rows = pl.DataFrame(connection.sql(query, params=[benchmark, file])).iter_rows()
    return {result.id: result for result in map(Result.from_row, rows)}


def newcomers(bundle: Bundle, stored: dict[str, Result]) -> list[Result]:
    """Published results are in every store. Elsewhere than in their own benchmark, they are imported ones."""
    results = [
        replace(result, source="imported") if result.source == "reported" else result
        for result in bundle.results
        if result.source != "reported" or result.id not in stored
    ]
    return [result for result in results if stored.get(result.id) != result]


def save_bundle(store: Store, item: Item, bundle: Bundle) -> Outcome:
    unpack_margins(store, item.path, bundle)
    with store.write("results") as connection:
        everything, stored = (
            stored_apart_from(connection, item.benchmark, ""),
            stored_apart_from(connection, item.benchmark, item.identity),
        )
        results = newcomers(bundle, stored)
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
