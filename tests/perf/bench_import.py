"""Importing a CSV of a million values, against DuckDB's own load of it into a table; and how time and memory grow."""

import subprocess
import sys
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl

from store.db.database import Store
from store.importing.options import Options
from tests.perf.timing import heading, seconds, within
from tui.transfer.steps import carry_out, prepare

GROWTH = """
import re, sys, time
from pathlib import Path
from tests.perf.bench_import import import_file, new_store
def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024
store = new_store(Path(sys.argv[2]))
before, start = peak(), time.perf_counter()
import_file(store, Path(sys.argv[1]))
print(f"{time.perf_counter() - start:.2f} s, {peak() - before:.0f} MB")
"""
REPEATS = 3


def results(values):
    rows, random = values // 10, np.random.default_rng(0)
    settings = {"method": [f"m{row % 20}" for row in range(rows)], "lr": random.choice([0.1, 0.01], rows)}
    return pl.DataFrame(settings | {"seed": np.arange(rows)} | {f"score{at}": random.random(rows) for at in range(10)})


def new_store(home):
    with (store := Store(home)).read():
        return store


def import_file(store, path):
    [outcome] = carry_out(store, prepare(store, [path], Options()))
    assert outcome.change == "added"


def compare(name, frame, folder):
    frame.write_csv(path := folder / f"{name}.csv")
    stores, numbers = [new_store(folder / f"{name}{at}") for at in range(REPEATS + 1)], count()

    def load():
        with duckdb.connect(folder / f"{name}{next(numbers)}.duckdb") as connection:
            connection.execute("CREATE TABLE results AS FROM read_csv(?)", [str(path)])

    ours = seconds(lambda: import_file(stores.pop(), path), REPEATS)
    within(f"a million values, {name}", ours, seconds(load, REPEATS), target=5)


def main():
    heading("Import")
    with TemporaryDirectory() as name:
        folder, wide = Path(name), results(1_000_000)
        compare("wide", wide, folder)
        compare("wide, with gaps", wide.with_columns(score0=pl.when(pl.col("seed") % 9 > 0).then("score0")), folder)
        scores = pl.col("^score.*$")
        compare("wide, with random gaps", wide.with_columns(pl.when(scores > 0.1).then(scores)), folder)
        compare("long", wide.unpivot(index=["method", "lr", "seed"], variable_name="metric"), folder)
        for values in (500_000, 1_000_000, 2_000_000, 4_000_000):
            results(values).write_csv(path := folder / "growth.csv")
            cost = subprocess.check_output([sys.executable, "-c", GROWTH, path, folder / str(values)], text=True)
            print(f"{values:,} values: {cost.strip()}")


if __name__ == "__main__":
    main()
