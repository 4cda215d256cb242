"""`run --debug`: one model, in a process that has the user's terminal. `engine.jobs.debugger` is that program."""

import json
import signal
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from engine.config.catalog import Catalog
from engine.config.request import Request
from engine.errors import InputError
from engine.jobs.dispatch import best_slot
from engine.jobs.exits import how_it_ended
from engine.jobs.launch import Launch
from store.db.database import Store

REQUEST_FILE, ANSWER_FILE = "request.json", "answer.json"


@dataclass(frozen=True)
class MeanFigure:
    """A mean over one split, before and after the method. One that is not finite is None."""

    figure: str
    split: str
    before: float | None
    after: float | None


@dataclass(frozen=True)
class DebugOutcome:
    """What one model gave."""

    seconds: float
    figures: list[MeanFigure]


def debug(store: Store, catalog: Catalog, request: Request, device: str = "auto") -> DebugOutcome:
    """Exits as the process did if that has told the user why it stopped."""
    launch = Launch.here(store, catalog, device)
    slot = best_slot(store, launch.devices)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, REQUEST_FILE).write_text(json.dumps(asdict(request)))
        command = [launch.python, "-P", "-u", "-m", "engine.jobs.debugger", folder, launch.cache, slot]
        # Ctrl-C reaches both processes, and is for the other: pdb, for one, goes on after it.
        handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            status = subprocess.call(command, env=launch.environment(slot))
        finally:
            signal.signal(signal.SIGINT, handler)
        if status == -signal.SIGINT:
            raise KeyboardInterrupt
        if not Path(folder, ANSWER_FILE).exists():
            raise InputError(f"The process that ran your code {how_it_ended(status)}.")
        answer = json.loads(Path(folder, ANSWER_FILE).read_bytes())
    if "error" in answer:
        raise InputError(answer["error"])
    if "status" in answer:
        raise SystemExit(answer["status"])
    return DebugOutcome(answer["seconds"], [MeanFigure(**each) for each in answer["figures"]])
