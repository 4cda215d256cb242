"""Each command from start to exit, against a script that does the least that its job needs."""

import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from tests.helpers import cli_command
from tests.perf.bench_import import results
from tests.perf.stores import make_store
from tests.perf.timing import compile_as_installed, heading, once

# Each baseline reads its options with Typer, as the commands do.
SCRIPT = """
import json, sys, typer
def main(store: str):
    {}
typer.run(main)
"""
OPEN = "import duckdb; store = duckdb.connect(store, read_only=True)"
RANKED = f"""{OPEN}; import polars as pl
    query = "SELECT rank() OVER (PARTITION BY \\"group\\" ORDER BY metrics['klom']), * FROM results WHERE benchmark = "
    rows = pl.DataFrame(store.sql(query + "'sweep-0' ORDER BY \\"group\\", 1")).to_dicts()"""
BASELINES = {
    "Typer alone": "pass",
    "one query": f"{OPEN}; print(store.sql('SELECT benchmark, count(*) FROM results GROUP BY ALL').fetchall())",
    "the jobs as JSON": f"{OPEN}; print(json.dumps(store.sql('FROM jobs').fetchall()))",
    "a ranked query as JSON": f"{RANKED}; print(json.dumps(rows))",
    "DuckDB's load": "import duckdb; duckdb.connect(store).execute(\"CREATE TABLE t AS FROM 'results.csv'\")",
    "loading the arrays in torch": "import numpy, torch; [torch.tensor(numpy.load(f'{n}.npy')) for n in 'ab']",
}
ANY_STORE = {
    "benchmarks": "one query",
    "rank sweep-0": "a ranked query as JSON",
    **{f"rank sweep-0 --format {form}": "a ranked query as JSON" for form in ("json", "csv", "latex")},
    "export sweep-0 --force": "a ranked query as JSON",
    "jobs --last 10000": "the jobs as JSON",
    "import results.csv": "DuckDB's load",
    "klom --oracle a.npy --unlearned b.npy": "loading the arrays in torch",
}
SMALL_STORE = {"--help": "Typer alone", "cache": "Typer alone", "methods": "one query", "rank muse": "one query"}


def compare(folder, store, arguments, baseline, repeats):
    """In turns, each on a new copy of the store."""
    home = folder / "home"
    script = [sys.executable, "-c", SCRIPT.format(BASELINES[baseline]), home / "store.duckdb"]

    def timed(command):
        shutil.copytree(store.home, home)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        taken = once(lambda: subprocess.run(**command, **quiet, cwd=folder, check=True))
        shutil.rmtree(home)
        return taken

    ours = cli_command(arguments, {"UNLEARN_TUI_HOME": str(home)})
    pairs = [(timed(ours), timed({"args": script})) for _ in range(repeats)]
    taken, least = map(median, zip(*pairs, strict=True))
    print(f"  {arguments:38} {taken:5.2f} s, {taken / least:.2f} times {baseline} ({least:.2f} s)", flush=True)


def main():
    heading("Commands")
    compile_as_installed()
    for count, jobs, examples, commands, repeats in (
        (1000, 100, 2000, SMALL_STORE | ANY_STORE, 3),
        (100_000, 10_000, 600_000, ANY_STORE, 1),
    ):
        print(f"{count:,} results, {jobs:,} jobs, and margins of 100 models on {examples:,} examples")
        with TemporaryDirectory() as name:
            folder, random = Path(name), np.random.default_rng(0)
            store = make_store(folder / "made", count, jobs=jobs)
            results(10 * count).write_csv(folder / "results.csv")
            for side in "ab":
                np.save(folder / side, random.standard_normal((100, examples), np.float32))
            for arguments, baseline in commands.items():
                compare(folder, store, arguments, baseline, repeats)


if __name__ == "__main__":
    main()
