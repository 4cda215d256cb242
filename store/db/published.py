"""The published leaderboards, which ship in published.json and are copied into every store."""

import json
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

from store.db.connection import Connection
from store.db.results import BenchmarkInfo, Result, save_benchmark, save_results
from store.metrics import KNOWN

PUBLISHED = Path(__file__).with_name("published.json")


@cache
def published_fingerprint() -> str:
    """A store that holds another fingerprint has outdated published results."""
    return f"{zlib.crc32(PUBLISHED.read_bytes()):08x}"


def install_published(connection: Connection) -> None:
    """Replaces the reported results. Results that the user added to these benchmarks stay."""
    connection.execute("DELETE FROM results WHERE source = 'reported'")
    for board in json.loads(PUBLISHED.read_bytes()):
        metrics = [replace(KNOWN[metric["key"]], **metric) for metric in board["metrics"]]
        save_benchmark(connection, BenchmarkInfo(board["id"], board["title"], "reported", board["about"]), metrics)
        results = [
            Result(**row, group=group["name"], source="reported", details=group["details"])
            for group in board["groups"]
            for row in group["results"]
        ]
        save_results(connection, board["id"], results)
