"""The program behind `engine.jobs.debug`. It applies the method to the first original, and records nothing."""

import json
import sys
import traceback
from bdb import BdbQuit
from dataclasses import asdict, replace
from math import isfinite
from pathlib import Path
from typing import Any

import torch

from engine.config.request import Request
from engine.downloads import Downloader
from engine.ensemble.cache import SealableCache
from engine.ensemble.spec import Outputs, Report
from engine.errors import InputError
from engine.family.benchmark import Benchmark
from engine.family.method import Trial
from engine.family.task import Resources
from engine.jobs.cache.disk import DiskCache
from engine.jobs.cache.folder import CacheFolder
from engine.jobs.debug import ANSWER_FILE, REQUEST_FILE, DebugOutcome, MeanFigure
from engine.jobs.launch import MOST_CPU_THREADS, is_gpu
from engine.registry import method_of, task_of
from engine.user_code.importer import SnapshotImporter

_INTERRUPTED = 130


def run_one(request: Request, cache_folder: Path, device: torch.device, report: Report) -> DebugOutcome:
    """The method's file runs only once the original exists, and from then on nothing is written to the cache."""
    task, cache = task_of(request), SealableCache(DiskCache(cache_folder))
    request = task.pinned(request)
    with SnapshotImporter() as importer:
        downloader = Downloader(CacheFolder(cache_folder).downloads, cache, report)
        benchmark = task.open(request, Resources(downloader, device, importer))
        task.scorer(benchmark, request, ()).check(method_of(request))
        # A whole group, as a job would form it, so that a later job finds the very models that it would have made.
        before = benchmark.aligned(benchmark.originals(min(request.models, benchmark.builder.group_size)))
        benchmark.original_models([0])  # The cache may have kept its outputs and lost its weights.
        cache.is_sealed = True
        method = method_of(request, importer)
        # Under its own version, the outputs that a job has cached would stand in for running it.
        method = replace(method, info=replace(method.info, version="debug"))
        after = benchmark.unlearned(Trial(method, request.settings[0], request.seed, models=1))
    return DebugOutcome(after.seconds.item(), _compared(benchmark, before, after))


def _compared(benchmark: Benchmark, before: Outputs, after: Outputs) -> list[MeanFigure]:
    old, new = _means(benchmark, before), _means(benchmark, after)
    return [MeanFigure(*key, old[key], new[key]) for key in new if key in old]


def _means(benchmark: Benchmark, outputs: Outputs) -> dict[tuple[str, str], float | None]:
    """The first model's, by figure and split. A margin is the log-odds of the true class or token."""
    figures = {"probability": 100 * outputs.margins.sigmoid(), "margin": outputs.margins}
    if outputs.correct is not None:
        figures = {"accuracy": 100.0 * outputs.correct} | figures
    means = {
        (name, split): part.mean().item()
        for name, values in figures.items()
        for split, part in benchmark.by_split(values[:1]).items()
    }
    return {key: round(mean, 2) if isfinite(mean) else None for key, mean in means.items()}


def _answer(request: Request, cache: Path, device: torch.device) -> dict[str, Any]:
    told: set[str] = set()

    def report(phase: str, _: float) -> None:
        if phase not in told:
            told.add(phase)
            print(f"debug: {phase}", file=sys.__stderr__)

    try:
        return asdict(run_one(request, cache, device, report))
    except BdbQuit:
        return {"status": 1}
    except KeyboardInterrupt as stop:
        _print_own_traceback(stop, request)
        return {"status": _INTERRUPTED}
    except InputError as mistake:
        _print_own_traceback(mistake, request, with_message=False)
        return {"error": str(mistake)}
    except Exception as failure:
        if not _print_own_traceback(failure, request):
            traceback.print_exception(failure, file=sys.__stderr__)
        return {"status": 1}


def _print_own_traceback(failure: BaseException, request: Request, with_message: bool = True) -> bool:
    """From its first frame in the user's files. False if it has none."""
    own = {module.path for snapshot in request.code.values() for module in snapshot.modules.values()}
    frames = failure.__traceback__
    while frames and frames.tb_frame.f_code.co_filename not in own:
        frames = frames.tb_next
    if frames and with_message:
        traceback.print_exception(type(failure), failure, frames, file=sys.__stderr__)
    elif frames:
        steps = [step for step in traceback.extract_tb(frames) if step.filename in own]
        print("Traceback (most recent call last):", file=sys.__stderr__)
        traceback.print_list(steps, sys.__stderr__)
    return frames is not None


def main(folder: str, cache: str, slot: str) -> None:
    request = Request.from_json(json.loads(Path(folder, REQUEST_FILE).read_bytes()))
    torch.set_num_threads(min(MOST_CPU_THREADS, torch.get_num_threads()))
    del sys.argv[1:]  # A user's file may parse them.
    answer = _answer(request, Path(cache), torch.device("cuda" if is_gpu(slot) else "cpu"))
    Path(folder, ANSWER_FILE).write_text(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
