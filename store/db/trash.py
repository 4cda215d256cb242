"""The trash. A deleted result is hidden, and stays in the store until the user restores it or empties the trash."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass

from store.db.connection import records
from store.db.database import Connection, Store
from store.db.results import BenchmarkInfo, save_benchmark
from store.errors import StoreError
from store.metrics import known_metrics

PUBLISHED_STAY = "Published results ship with unlearn-tui and stay. A filter hides them."

# The deleted results whose place is free: none has been run again, and no copy of their file has been imported.
_RESTORABLE = """
    SELECT rowid FROM results AS old WHERE deleted IS NOT NULL
    AND (benchmark, id) NOT IN (SELECT (benchmark, id) FROM results WHERE deleted IS NULL)
    AND coalesce(import_id, 0) NOT IN (
        SELECT one.id FROM imports AS one JOIN imports AS other USING (benchmark, digest)
        WHERE digest != '' AND other.id != one.id AND other.id IN (SELECT import_id FROM results WHERE deleted IS NULL)
    )
"""


@dataclass(frozen=True)
class Deletion:
    """The results that were deleted together."""

    deleted: float
    """The time of the deletion. It is also the token that `undo` takes."""
    benchmark: str
    title: str
    methods: list[str]
    results: int
    restorable: int
    """How many of the results have not been run or imported again."""

    @property
    def id(self) -> str:
        return hashlib.sha256(repr(self.deleted).encode()).hexdigest()[:8]

    @property
    def when(self) -> str:
        return time.strftime("%F %H:%M", time.localtime(self.deleted))


def delete(store: Store, benchmark: str, ids: Sequence[str] | None = None) -> tuple[float, int]:
    """Without `ids`, the whole benchmark. Returns a token for `undo`, and how many results went."""
    with store.write("results") as connection:
        token, count = move_to_trash(connection, benchmark, ids)
    if not count:
        raise StoreError(PUBLISHED_STAY)
    return token, count


def list_trash(store: Store) -> list[Deletion]:
    """Every deletion, the latest first."""
    query = f"""
        SELECT deleted, benchmark, title, list_sort(list(DISTINCT method)) AS methods, count(*) AS results,
            count(*) FILTER (results.rowid IN ({_RESTORABLE})) AS restorable
        FROM results JOIN benchmarks ON benchmarks.id = benchmark
        WHERE deleted IS NOT NULL GROUP BY deleted, benchmark, title ORDER BY deleted DESC
    """
    with store.read() as connection:
        return [Deletion(**record) for record in records(connection, query)]


def find_deletion(trash: Sequence[Deletion], deletion_id: str) -> Deletion:
    for deletion in trash:
        if deletion.id == deletion_id.strip().lower():
            return deletion
    raise StoreError(f"There is no {deletion_id!r} in the trash. `unlearn-tui trash` lists what is.")


def move_to_trash(connection: Connection, benchmark: str, ids: Sequence[str] | None) -> tuple[float, int]:
    """As `delete`, within a transaction."""
    token = time.time()
    query = """
        UPDATE results SET deleted = $1
        WHERE benchmark = $2 AND deleted IS NULL AND source != 'reported'
        AND ($3::VARCHAR[] IS NULL OR id IN (SELECT unnest($3::VARCHAR[])))
    """
    [(count,)] = connection.execute(query, [token, benchmark, ids and list(ids)]).fetchall()
    return token, count


def undo(store: Store, token: float) -> int:
    """Returns how many results came back. One that has been run or imported again stays in the trash."""
    with store.write("results") as connection:
        _restore_metrics(connection, token)
        query = f"UPDATE results SET deleted = NULL WHERE deleted = ? AND rowid IN ({_RESTORABLE})"
        return connection.execute(query, [token]).fetchall()[0][0]


def remove_for_good(store: Store, deletions: Sequence[Deletion]) -> int:
    with store.write() as connection:
        query = "DELETE FROM results WHERE deleted IN (SELECT unnest(?::DOUBLE[]))"
        return connection.execute(query, [[deletion.deleted for deletion in deletions]]).fetchall()[0][0]


def _restore_metrics(connection: Connection, token: float) -> None:
    """A bundle that was imported into the emptied benchmark has replaced its metrics."""
    query = "SELECT benchmark, list(DISTINCT key ORDER BY key) FROM results, unnest(map_keys(metrics)) AS keys(key)"
    for benchmark, keys in connection.execute(f"{query} WHERE deleted = ? GROUP BY benchmark", [token]).fetchall():
        save_benchmark(connection, BenchmarkInfo(benchmark, benchmark, "imported"), known_metrics(keys))
