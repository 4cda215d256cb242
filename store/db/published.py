"""The published leaderboards, which ship in published.json and are copied into every store."""

import json
from dataclasses import replace
from pathlib import Path

from store.db.connection import Connection
from store.db.results import BenchmarkInfo, Result, save_benchmark, save_results
from store.metrics import KNOWN


def install_published(connection: Connection, file: Path) -> None:
    """Replaces the reported results with the file's. Results that the user added to these benchmarks stay."""
    connection.execute("DELETE FROM results WHERE source = 'reported'")
    for board in json.loads(file.read_bytes()):
        metrics = [replace(KNOWN[metric["key"]], **metric) for metric in board["metrics"]]
        save_benchmark(connection, BenchmarkInfo(board["id"], board["title"], "reported", board["about"]), metrics)
        results = [
            Result(**row, group=group["name"], source="reported", details=group["details"])
            for group in board["groups"]
            for row in group["results"]
        ]
        save_results(connection, board["id"], results)
