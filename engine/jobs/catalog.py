"""Learns the tasks, methods and GPUs from a subprocess that imports torch, and remembers its answer."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from engine.config.catalog import Catalog
from engine.digest import digest
from engine.errors import InputError
from engine.jobs.earlier_versions import earlier_versions
from engine.jobs.gpus import gpus
from engine.jobs.launch import code_stamp, cuda_variables, python_path
from engine.jobs.registry import with_registered
from store.db.database import Store
from store.files import read_object, write_whole

_unsaved: dict[Path, str] = {}
"""Answers that a read-only store could not keep."""

log = logging.getLogger(__name__)


def load_catalog(store: Store, warn: Callable[[str], object] = log.warning) -> Catalog:
    return with_registered(store, replace(_built_in(store), earlier_versions=earlier_versions(store)), warn)


def _built_in(store: Store) -> Catalog:
    """The file carries a hash of its content, so any damage only makes it be written anew."""
    path = store.home / "catalogs" / f"{_what_it_depends_on()}.json"
    saved = read_object(path) or {}
    if isinstance(answer := saved.get("catalog"), str) and saved.get("digest") == digest(answer):
        return Catalog.from_json(json.loads(answer))
    answer = _unsaved.get(path) or _ask().decode()
    try:
        write_whole(path, json.dumps({"digest": digest(answer), "catalog": answer}).encode())
    except OSError:
        _unsaved[path] = answer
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
