"""Evaluates a request's settings on a bench and records them in the store, each once."""

import logging
import platform
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from engine.bench import PRECISION, Bench
from engine.digest import digest
from engine.measurement import Measurement, Scorer
from engine.methods import methods
from engine.request import QUICK_MODELS, Request, Setting
from store.database import Store
from store.margins import save_margins
from store.metrics import known_metrics
from store.results import Benchmark, Result, benchmark_id, read_result, save_benchmark, save_results

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, store: Store, bench: Bench, request: Request) -> None:
        self.store, self.bench, self.request = store, bench, request
        self.method = methods()[bench.task.family, request.method]
        self._scorer = Scorer(bench, request.models, request.convention)
        self._group = ", ".join(
            [f"{request.models} models"]
            + [request.convention] * (request.convention != "default")
            + [f"draw {request.draw}"] * (request.draw > 1)
        )
        self._benchmark = Benchmark(
            id=f"{request.task}/{request.forget.label}",
            title=f"{request.task} {request.forget.label}",
            source="measured",
            about=f"{bench.task.about}. Forgets {len(bench.splits['forget']):,} examples",
            fingerprint=bench.fingerprint,
        )
        self.benchmark_id = self._benchmark.id
        self.evaluated: list[Result] = []
        """What it has computed, as opposed to found in the store."""
        self._oracle_margins: str | None = None

    def prepare(self) -> None:
        """Trains whatever originals and oracles are missing."""
        self.bench.originals(self.request.models)
        self.bench.oracles(self.request.models)

    def result_id(self, setting: Setting) -> str:
        return digest(self._group, self.request.method, self.method.info.version, setting, self.request.seed)

    def stored(self, settings: Iterable[Setting]) -> dict[str, Result]:
        with self.store.read() as connection:
            self.benchmark_id = benchmark_id(connection, self._benchmark)
            found = (read_result(connection, self.benchmark_id, self.result_id(each)) for each in settings)
            return {result.id: result for result in found if result}

    def answers(self, stored: Result | None, quick: bool) -> bool:
        """Whether a stored result makes a run needless. No estimate ever replaces a full result."""
        if stored is None:
            return False
        is_full, quick = "estimate" not in stored.flags, self._is_quick(quick)
        return (is_full and quick) or (not self.request.again and (is_full or quick))

    def forget_progress(self, setting: Setting) -> None:
        self.bench.workshop.cache.drop(self.bench.run_key(self.method, setting, self.request.seed))

    def evaluate(self, setting: Setting, quick: bool, also_epochs: Iterable[int] = ()) -> Result:
        request, quick = self.request, self._is_quick(quick)
        measurement = self._scorer.method(self.method, setting, request.seed, quick, also_epochs)
        info = self.method.info
        measurement.details |= {"fidelity": info.fidelity, "version": info.version, "seed": request.seed}
        measurement.details["command"] = request.command(setting, quick)
        references = self._new_references()
        config = setting | {"seed": request.seed}
        result = self._result(self.result_id(setting), info.name, "method", config, measurement)
        self._save(result, references)
        if not quick:
            self.forget_progress(setting)
        shown = f"KLoM {result.metrics['klom']:.2f}" if "klom" in result.metrics else "no KLoM"
        log.info("%s %s: %s", info.name, setting, ", ".join([shown, *result.flags]))
        self.evaluated.append(result)
        return result

    def annotate(self, benchmark: str, result_id: str, **details: Any) -> None:
        with self.store.write("results") as connection:
            if result := read_result(connection, benchmark, result_id):
                save_results(connection, benchmark, [replace(result, details={**result.details, **details})])

    def _is_quick(self, quick: bool) -> bool:
        return quick and self.request.models > QUICK_MODELS

    def _new_references(self) -> list[Result]:
        """The group's reference rows, unless the store has them for these very oracles."""
        if self._oracle_margins:
            return []
        retrain = self._result(digest(self._group, "retrain"), "oracles", "retrain", {}, self._scorer.oracles())
        self._oracle_margins, original_id = retrain.details["margins"], digest(self._group, "original")
        with self.store.read() as connection:
            stored = [read_result(connection, self.benchmark_id, each) for each in (retrain.id, original_id)]
        if stored[0] and stored[1] and stored[0].details["margins"] == self._oracle_margins:
            return []
        return [retrain, self._result(original_id, "original", "original", {}, self._scorer.originals())]

    def _result(self, result_id: str, method: str, role: str, config: Setting, measured: Measurement) -> Result:
        request, details = self.request, measured.details
        if measured.arrays:
            details["margins"] = save_margins(
                self.store, {name: array.numpy() for name, array in measured.arrays.items()}
            )
            details["oracle_margins"] = self._oracle_margins or details["margins"]
        details |= {name: getattr(request, name) for name in ("task", "models", "convention", "draw")}
        details |= {"forget": request.forget.words, "precision": PRECISION, **_environment(self.bench.device)}
        details |= {"group_size": self.bench.workshop.group_size, "created": f"{datetime.now(UTC):%FT%TZ}"}
        return Result(
            result_id,
            self._group,
            method,
            role,
            "measured",
            config,
            measured.metrics,
            tuple(measured.flags),
            details,
        )

    def _save(self, result: Result, references: list[Result]) -> None:
        keys = dict.fromkeys(key for each in [*references, result] for key in each.metrics)
        with self.store.write("results") as connection:
            self.benchmark_id = save_benchmark(connection, self._benchmark, known_metrics(keys))
            stored = read_result(connection, self.benchmark_id, result.id)
            outdone = "estimate" in result.flags and stored and "estimate" not in stored.flags
            save_results(connection, self.benchmark_id, references + [result] * (not outdone))


@cache
def _environment(device: torch.device) -> dict[str, str]:
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else _processor()
    return {"hardware": hardware, "unlearn_tui": version("unlearn-tui"), "torch": str(torch.__version__)}


def _processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()} CPU, {torch.get_num_threads()} threads"
