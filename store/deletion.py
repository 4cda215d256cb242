"""Deleting results, with undo: they are hidden at once, and `empty_trash` removes those over a day old."""

import time
from collections.abc import Sequence

from store.database import Store
from store.errors import StoreError

_KEPT_SECONDS = 24 * 3600


def delete(store: Store, benchmark: str, ids: Sequence[str] | None = None) -> tuple[float, int]:
    """Without `ids`, the whole benchmark. Returns a token for `undo`, and how many results went."""
    token = time.time()
    query = """
        UPDATE results SET deleted = $1
        WHERE benchmark = $2 AND deleted IS NULL AND source != 'reported'
        AND ($3::VARCHAR[] IS NULL OR id IN (SELECT unnest($3::VARCHAR[])))
    """
    with store.write("results") as connection:
        [(count,)] = connection.execute(query, [token, benchmark, ids and list(ids)]).fetchall()
    if not count:
        raise StoreError("Published results ship with unlearn-tui and stay. A filter hides them.")
    return token, count


def undo(store: Store, token: float) -> int:
    with store.write("results") as connection:
        query = "UPDATE results SET deleted = NULL WHERE deleted = ?"
        return connection.execute(query, [token]).fetchall()[0][0]


def empty_trash(store: Store) -> None:
    with store.write() as connection:
        connection.execute("DELETE FROM results WHERE deleted < ?", [time.time() - _KEPT_SECONDS])
