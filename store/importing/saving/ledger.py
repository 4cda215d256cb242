"""The record of which file each imported result came from, by which a corrected file replaces its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from store.db.connection import records
from store.db.database import Connection


@dataclass(frozen=True)
class Entry:
    """One file that was imported into one benchmark."""

    id: int
    benchmark: str
    file: str
    digest: str
    results: int
    """Those of its results that have not been deleted."""


def read_ledger(connection: Connection) -> list[Entry]:
    """The latest first."""
    query = """
        SELECT imports.*, coalesce(results, 0) AS results FROM imports
        LEFT JOIN (SELECT import_id AS id, count(*) AS results FROM results WHERE deleted IS NULL GROUP BY ALL)
        USING (id) ORDER BY id DESC
    """
    return [Entry(**record) for record in records(connection, query)]


def enter_files(connection: Connection, files: Sequence[tuple[str, str, str]], replaced: Sequence[int] = ()) -> range:
    """Takes out what each (benchmark, file, digest) brought before, and returns the ids for its new results."""
    columns = [list(column) for column in zip(*files, strict=True)] or [[], [], []]
    ids = add_entries(connection, files)
    query = """
        DELETE FROM imports WHERE id < ? AND (
            id IN (SELECT unnest(?::INTEGER[]))
            OR (benchmark, file) IN (SELECT (unnest(?::VARCHAR[]), unnest(?::VARCHAR[])))
        ) RETURNING id
    """
    if old := [each for (each,) in connection.execute(query, [ids.start, list(replaced), *columns[:2]]).fetchall()]:
        connection.execute("DELETE FROM results WHERE import_id IN (SELECT unnest(?))", [old])
    return ids


def add_entries(connection: Connection, files: Sequence[tuple[str, str, str]]) -> range:
    """Enters each (benchmark, file, digest) beside what is there, and returns their ids."""
    [(first,)] = connection.execute("SELECT coalesce(max(id), 0) + 1 FROM imports").fetchall()
    ids = range(first, first + len(files))
    if files:
        columns = map(list, zip(*files, strict=True))
        connection.execute(
            "INSERT INTO imports SELECT unnest(?), unnest(?), unnest(?), unnest(?)", [list(ids), *columns]
        )
    return ids
