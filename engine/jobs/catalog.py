"""Learns the tasks, methods and GPUs from a subprocess that imports torch, and remembers its answer."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from engine.catalog import Catalog
from engine.digest import digest
from engine.errors import InputError
from engine.jobs.earlier_versions import earlier_versions
from engine.jobs.gpus import gpus
from engine.jobs.launch import code_stamp, cuda_variables, python_path
from engine.jobs.registry import with_registered
from store.database import Store
from store.files import write_whole


def load_catalog(store: Store) -> Catalog:
    return with_registered(store, replace(_built_in(store), earlier_versions=earlier_versions(store)))


def _built_in(store: Store) -> Catalog:
    path = store.home / "catalogs" / f"{_what_it_depends_on()}.json"
    try:
        return Catalog.from_json(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        answer = _ask()
    write_whole(path, answer)
    return Catalog.from_json(json.loads(answer))


def _what_it_depends_on() -> str:
    torch = find_spec("torch")
    installed = torch and torch.origin and (torch.origin, Path(torch.origin).stat().st_mtime_ns)
    return digest(code_stamp(), installed, cuda_variables(), [gpu.uuid for gpu in gpus()])


def _ask() -> bytes:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "engine.describe"],
        env=os.environ | {"PYTHONPATH": python_path()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"The engine does not load: {cause}\nRun `python -P -m engine.describe` to see more.")
    return done.stdout.splitlines()[-1]
