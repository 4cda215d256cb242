"""Puts a colleague's exported benchmark into the store. It only ever adds results, whatever its file is called."""

from dataclasses import dataclass, field, replace

import polars as pl

from store.db.database import Connection, Store
from store.db.results import RESULT_COLUMNS, Result, benchmark_id, save_benchmark, save_results
from store.errors import StoreError
from store.export.bundle import Bundle, unpack_margins
from store.importing.plan import Item
from store.importing.saving.ledger import add_entries
from store.importing.saving.tables import Outcome


@dataclass
class Contents:
    """What a benchmark holds, as far as that decides whether a bundle may join it."""

    live: dict[str, Result] = field(default_factory=dict)
    deleted: dict[str, Result] = field(default_factory=dict)
    fingerprints: set[str] = field(default_factory=set)
    """Its own, and those of the bundles that went into it."""

    @property
    def results(self) -> list[Result]:
        return [*self.live.values(), *self.deleted.values()]

    def newcomers(self, bundle: Bundle) -> list[Result]:
        """Published results are in every store. Elsewhere than in their own benchmark, they are imported ones."""
        results = [
            _as_imported(result)
            for result in bundle.results
            if result.source != "reported" or result.id not in self.live
        ]
        return [result for result in results if not _is_repeat(self.live.get(result.id), result)]

    def clash(self, bundle: Bundle) -> Result | None:
        """A result of the bundle that would overwrite another."""
        return next((result for result in self.newcomers(bundle) if result.id in self.live), None)

    def is_benchmark_of(self, bundle: Bundle) -> bool:
        """Names say nothing. It has the bundle's fingerprint or, failing one, some of its very results."""
        if bundle.benchmark.fingerprint and self.fingerprints:
            return bundle.benchmark.fingerprint in self.fingerprints
        stored = self.deleted | self.live
        return any(each.source == "reported" or stored[each.id] == each for each in bundle.results if each.id in stored)

    def add(self, bundle: Bundle) -> None:
        self.live |= {result.id: result for result in self.newcomers(bundle)}
        self.fingerprints |= set(filter(None, [bundle.benchmark.fingerprint]))


def read_contents(connection: Connection, benchmark: str) -> Contents:
    def results(condition: str) -> dict[str, Result]:
        query = f"SELECT {RESULT_COLUMNS} FROM results WHERE benchmark = ? AND {condition}"
        rows = pl.DataFrame(connection.sql(query, params=[benchmark])).iter_rows()
        return {result.id: result for result in map(Result.from_row, rows)}

    query = """
        SELECT fingerprint FROM benchmarks WHERE id = $1 AND id IN (SELECT benchmark FROM results)
        UNION SELECT split_part(digest, ' ', 2) FROM imports
        WHERE benchmark = $1 AND id IN (SELECT import_id FROM results)
    """
    fingerprints = {each for (each,) in connection.execute(query, [benchmark]).fetchall() if each}
    return Contents(results("deleted IS NULL"), results("deleted IS NOT NULL"), fingerprints)


def ledger_digest(bundle: Bundle) -> str:
    """The fingerprint follows, because a benchmark under another name than the bundle's does not keep it."""
    return f"{bundle.digest} {bundle.benchmark.fingerprint or ''}"


def save_bundle(store: Store, item: Item, bundle: Bundle) -> Outcome:
    unpack_margins(store, item.path, bundle)
    with store.write("results") as connection:
        contents = read_contents(connection, item.benchmark)
        if not (results := contents.newcomers(bundle)):
            return Outcome(item, "unchanged")
        are_measured = _any_measured(results) and _any_measured(contents.results)
        if are_measured and not contents.is_benchmark_of(bundle):
            raise StoreError(
                f"It was measured on another task or forget set than {item.benchmark}. Choose another benchmark."
            )
        if clash := contents.clash(bundle):
            raise StoreError(f"It would overwrite {clash.method} in {item.benchmark}. Choose another benchmark.")
        benchmark = bundle.benchmark
        if benchmark_id(connection, benchmark) != item.benchmark:
            source = "imported" if benchmark.source == "reported" else benchmark.source
            benchmark = replace(benchmark, id=item.benchmark, title=item.benchmark, source=source, fingerprint=None)
        if not contents.results:
            # What is left of an emptied benchmark must not describe the newcomer.
            connection.execute("DELETE FROM metrics WHERE benchmark = ?", [item.benchmark])
            connection.execute("DELETE FROM benchmarks WHERE id = ?", [item.benchmark])
            title = benchmark.title + item.benchmark.removeprefix(benchmark.id)
            benchmark = replace(benchmark, id=item.benchmark, title=title)
        [import_id] = add_entries(connection, [(item.benchmark, item.identity, ledger_digest(bundle))])
        save_benchmark(connection, benchmark, bundle.metrics)
        save_results(connection, item.benchmark, results, import_id)
    return Outcome(item, "added")


def _is_repeat(stored: Result | None, result: Result) -> bool:
    """A run that was made in both stores is one result if only its time and provenance differ."""
    if stored is None or stored.source != "measured":
        return stored == result
    return _figures(stored) == _figures(result)


def _figures(result: Result) -> Result:
    return replace(
        result, metrics={key: value for key, value in result.metrics.items() if key != "seconds"}, details={}
    )


def _as_imported(result: Result) -> Result:
    return replace(result, source="imported") if result.source == "reported" else result


def _any_measured(results: list[Result]) -> bool:
    return any(result.source == "measured" for result in results)
