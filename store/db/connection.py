"""Opens a DuckDB file for a moment. Starting DuckDB takes ten times as long as attaching a file to it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection

_SETTINGS: dict[str, Any] = {
    "storage_compatibility_version": "v1.2.0",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


class Attacher:
    """Keeps DuckDB running between uses, with no file open. It serves one use at a time."""

    def __init__(self, spill: Path) -> None:
        self._settings = _SETTINGS | {"temp_directory": str(spill)}
        self._idle: Connection | None = None

    @contextmanager
    def attached(self, path: Path, read_only: bool) -> Iterator[Connection]:
        """After a failure DuckDB may be unusable, so it is shut down, which also closes the file."""
        host, self._idle = self._idle or duckdb.connect(config=self._settings), None
        try:
            quoted = str(path.absolute()).replace("'", "''")
            host.execute(f"ATTACH '{quoted}' AS store (TYPE duckdb, READ_ONLY {read_only})")
            with host.cursor() as connection:
                # DuckDB would draw the bar on standard output when a statement takes seconds.
                connection.execute("USE store; SET enable_progress_bar = false")
                yield connection
            # Its checkpoint can fail on a full disk. What was committed is then still in the log.
            with suppress(duckdb.Error):
                host.execute("DETACH store")
                self._idle = host
        finally:
            if self._idle is None:
                host.close()

    def close(self) -> None:
        if self._idle:
            self._idle.close()
            self._idle = None


def records(connection: Connection, query: str, parameters: list[Any] | None = None) -> list[dict[str, Any]]:
    """A query's rows, each as a dictionary by column name."""
    cursor = connection.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
