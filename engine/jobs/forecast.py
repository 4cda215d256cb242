"""A job's expected time and disk use, from a subprocess that times a few training steps on the device."""

import json
import subprocess
from dataclasses import asdict, dataclass

from engine.catalog import Catalog
from engine.errors import InputError
from engine.jobs.dispatch import best_slot
from engine.jobs.launch import Launch
from engine.request import Request
from store.database import Store


@dataclass(frozen=True)
class Forecast:
    device: str
    seconds: float
    disk_bytes: int
    """Downloads included."""
    download_bytes: int
    free_bytes: int
    notes: list[str]


def is_worth_a_forecast(catalog: Catalog, request: Request) -> bool:
    return not catalog.task(request.task).takes_seconds or "model" in request.task_options


def forecast(store: Store, catalog: Catalog, request: Request, device: str = "auto") -> Forecast:
    """Takes a few seconds. It reads local data, and raises what the job would raise before it trains."""
    launch = Launch.here(store, catalog, device)
    slot = best_slot(store, launch.devices)
    done = subprocess.run(
        [launch.python, "-P", "-m", "engine.jobs.forecaster", str(store.home), launch.cache, slot],
        input=json.dumps(asdict(request)),
        env=launch.environment(slot),
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise InputError(f"The job cannot start: {cause}")
    answer = json.loads(done.stdout)
    if "error" in answer:
        raise InputError(answer["error"])
    return Forecast(**answer)
