"""The package in a user's own process, which is a new one for each test."""

import json
import os
import subprocess
import sys

import unlearn_tui as ut
from tests.helpers import ROOT


def run_script(folder, text):
    (folder / "script.py").write_text(text)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


UNCHANGED = """
import gc, logging, os, re, subprocess, sys, warnings

def state():
    status = open("/proc/self/status").read()
    return (
        dict(os.environ), subprocess.check_output("env"), re.findall(r"(?:Sig(?:Blk|Ign)|Threads):.*", status),
        int(re.search(r"SigCgt:(.*)", status)[1], 16) % (1 << 31), sys.path[:], os.getcwd(), gc.get_threshold(),
        logging.root.handlers[:], logging.root.level, warnings.filters[:], sys.getswitchinterval(),
        len(os.listdir("/proc/self/fd")),
    )

before = state()
import unlearn_tui as ut
ut.log("mine", "ours", {"acc_forget": 1.5})
assert state() == before, (state(), before)
print(*sys.modules)
"""


def test_importing_and_logging_change_nothing_and_load_little(tmp_path):
    modules = set(run_script(tmp_path, UNCHANGED).split())
    assert not modules & {"torch", "numpy", "polars", "pyarrow", "textual", "engine", "store", "tui"}
    assert len(ut.table("mine")) == 1


CROWD = """
import multiprocessing, threading
import unlearn_tui as ut

def work(worker):
    for step in range(2):
        ut.log("mine", "ours", {"acc_forget": step}, {"worker": worker})
    ut.log("mine", "alike", {"acc_forget": 1})

threads = [threading.Thread(target=work, args=(worker,)) for worker in range(2)]
processes = [multiprocessing.get_context("fork").Process(target=work, args=(worker,)) for worker in range(2, 8)]
for thread in threads:
    thread.start()
for process in processes:
    threads[0].join(0.03)  # So that the forks fall inside the threads' calls.
    process.start()
for each in threads + processes:
    each.join(30)
codes = [process.exitcode for process in processes]
for process in processes:
    process.kill()
assert codes == [0] * 6, codes
"""


def test_threads_and_forked_processes_log_to_a_new_store_at_once(tmp_path):
    run_script(tmp_path, CROWD)
    rows = ut.table("mine").select("worker", "acc_forget").rows()
    assert len(rows) == 17 and set(rows) == {(None, 1), *((worker, step) for worker in range(8) for step in range(2))}


PROJECT = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
import engine
import unlearn_tui as ut

def shift(model, forget_loader, retain_loader):
    from store.layers import last_bias
    last_bias(model)[3] += engine.SHIFT

ut.log("mine", "ours", {"acc_forget": 1.5})
import store.layers
with ThreadPoolExecutor() as pool:
    calls = [pool.submit(ut.table, "mine"), pool.submit(ut.run, "digits", shift, "class:3", models=2, train_epochs=1)]
    table, row = (call.result() for call in calls)
assert sys.modules["engine"] is engine and [name for name in vars(store) if "__" not in name] == ["layers"]
assert {name for name in sys.modules if name.startswith(("engine.", "store.", "tui"))} == {"store.layers"}
print(json.dumps([len(table), row["metrics"]["acc_forget"], row["metrics"]["acc_retain"]]))
"""


def test_a_project_with_its_own_engine_and_store(tmp_path):
    """The store is new, so the subprocess that lists the methods is started from the project too."""
    (tmp_path / "store").mkdir()
    (tmp_path / "store/__init__.py").touch()
    (tmp_path / "store/layers.py").write_text("def last_bias(model): return list(model.parameters())[-1].data")
    (tmp_path / "engine.py").write_text("SHIFT = 90")
    (tmp_path / "tui.py").write_text("raise SystemExit('not ours')")
    assert json.loads(run_script(tmp_path, PROJECT)) == [1, 100, 0]
