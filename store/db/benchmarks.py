"""Listing a store's benchmarks, and changing how one ranks. Their rows are read and written by results.py."""

from dataclasses import replace

from store.db.database import Store
from store.db.results import BenchmarkInfo, read_benchmarks, read_metrics, replace_metrics
from store.metrics import Direction


def list_benchmarks(store: Store) -> list[BenchmarkInfo]:
    with store.read() as connection:
        return read_benchmarks(connection)


def set_direction(store: Store, benchmark: str, key: str, direction: Direction, target: float = 0.0) -> None:
    """Records the user's choice of which way a metric is better."""
    with store.write("results") as connection:
        metrics = [
            replace(metric, direction=direction, target=target, is_chosen=True) if metric.key == key else metric
            for metric in read_metrics(connection, benchmark)
        ]
        replace_metrics(connection, benchmark, metrics)
