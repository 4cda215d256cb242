"""A 24-setting sweep against running every setting in full: what it finds, and what it costs."""

import tempfile
from dataclasses import replace
from pathlib import Path

from engine.config.request import make_request
from engine.describe import describe
from engine.ensemble.cache import Cache
from engine.jobs.execution.recorder import Recorder
from engine.jobs.execution.sweep import sweep
from store.db.database import Store
from tests.perf.digits import digits_benchmark, method_and_setting
from tests.perf.timing import heading

SWEEPS = (
    ("random:150@5", "finetune", {"lr": "0.01,0.03,0.06,0.1,0.15,0.2", "epochs": "1,2,4,8"}),
    ("class:8", "finetune", {"lr": "0.03,0.1,0.2,0.3", "epochs": "2,4,8", "weight_decay": "0.0005,0.005"}),
    ("hardest:60", "gradient-ascent", {"lr": "0.003,0.01,0.02,0.03,0.05,0.1", "epochs": "1,2,4,8"}),
    ("class:8", "random-labels", {"lr": "0.0005,0.001,0.002,0.004", "batch_size": "16,32,64", "momentum": "0,0.9"}),
)


def run_sweep(request):
    """Returns the winner's KLoM, the examples passed through models, and the results."""
    method, passes = method_and_setting(request.method)[0], []

    def counted(run, **options):
        yield from method.function(run, **options)
        passes.append(run.models.meter.passes * len(run.models))

    with tempfile.TemporaryDirectory() as folder:
        benchmark = digits_benchmark(request.forget.words, Cache(), request.draw)
        recorder = Recorder(Store(Path(folder)), benchmark, request, replace(method, function=counted))
        winner = sweep(recorder)
    results = {result.id: result for result in recorder.evaluated}
    return results[winner].metrics["klom"], sum(passes), results.values(), benchmark


def main():
    heading("Sweeps")
    catalog = describe()
    for forget, name, grid in SWEEPS:
        request = make_request(catalog, "digits", name, forget, grid, draw=60)
        found, spent, *_ = run_sweep(request)
        best, spent_sharing, results, benchmark = run_sweep(replace(request, promote=24))
        one_by_one = sum(result.metrics["cost"] for result in results) / 100 * int(benchmark.oracles(100).passes.sum())
        print(
            f"{name} on {forget}: KLoM {found:.2f} against {best:.2f} (target: within 0.2), for "
            f"{spent / one_by_one:.0%} of the compute of 24 full runs (target 25%), "
            f"or {spent / spent_sharing:.0%} if those share passes over epochs"
        )


if __name__ == "__main__":
    main()
