"""The steps of an import. They block, so the dashboard runs them in threads."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from engine.jobs.launch import python_path
from store.db.database import Store
from store.errors import StoreError
from store.importing.options import Options
from store.importing.plan import ImportPlan, Item, make_plan
from store.importing.saving.answers import read_answers, remember_answers
from store.importing.saving.bundles import save_bundle
from store.importing.saving.destinations import choose_benchmarks
from store.importing.saving.tables import Outcome, save_tables


def prepare(
    store: Store, paths: Sequence[Path], options: Options, benchmark: str | None = None, ask_again: bool = False
) -> ImportPlan:
    """With `ask_again`, the answers that files were imported with before do not count."""
    plan = make_plan(paths, options, {} if ask_again else read_answers(store))
    choose_benchmarks(store, plan, benchmark)
    return plan


def carry_out(store: Store, plan: ImportPlan) -> list[Outcome]:
    """A file that fails now gets its `problem`, and the others go on."""
    outcomes = save_tables(store, [item for item in plan.ready if item.tables])
    for item in plan.ready:
        try:
            if item.bundle:
                outcomes.append(save_bundle(store, item, item.bundle))
            elif item.margin_sets:
                outcomes.append(Outcome(item, _score(store, item, item.answers.get(("convention", ""), "default"))))
        except StoreError as problem:
            item.problem = problem
    remember_answers(store, plan.ready)
    return outcomes


def _score(store: Store, item: Item, convention: str) -> str:
    """In another process, because it needs torch."""
    ensembles = [
        vars(ensemble) | {"splits": {name: [str(array.path), array.member] for name, array in ensemble.splits.items()}}
        for ensemble in item.margin_sets
    ]
    request = {"home": str(store.home), "benchmark": item.benchmark, "convention": convention, "ensembles": ensembles}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "engine.jobs.import_margins"],
        input=json.dumps(request),
        env=os.environ | {"PYTHONPATH": python_path()},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise StoreError(done.stderr.strip().rpartition("\n")[2] or "Scoring was killed, perhaps for want of memory.")
    return done.stdout.split()[-1]
