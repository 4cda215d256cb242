"""With a warm runner: from the key that launches a quick finetune to its ranked row, in a real terminal."""

import os
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

from engine.classifier.scorer import ClassifierScorer
from tests.helpers import cli_command, run_cli, stop_runners
from tests.perf.bench_dashboard import terminal
from tests.perf.digits import digits_benchmark, method_and_setting
from tests.perf.timing import compile_as_installed, heading, once, seconds, within


def bare_computation():
    """Unlearning 10 models and estimating the score, with everything in memory."""
    benchmark, (method, setting), seeds = digits_benchmark("class:3"), method_and_setting("finetune"), count()
    return seconds(lambda: ClassifierScorer(benchmark).method(method, setting, next(seeds), quick=True))


def own_method_seconds(folder, home):
    """A user's method that does nothing beside the built-in one, which shows what its own process costs."""
    (folder / "mine.py").write_text("def nothing(model, forget_loader, retain_loader): pass")
    seeds = count(1)

    def run(method):
        return median(
            once(lambda: run_cli(f"run digits --method {method} --seed {next(seeds)}", home)) for _ in range(5)
        )

    return run(f"{folder}/mine.py:nothing"), run("do-nothing")


def main():
    heading("Re-evaluation")
    compile_as_installed()
    bare, times = bare_computation(), []
    with tempfile.TemporaryDirectory() as folder:
        home = {"UNLEARN_TUI_HOME": folder}
        try:
            first = once(lambda: run_cli("run digits --method finetune", home))
            with terminal(**cli_command([], home)) as screen:
                screen.wait_for("finetune")
                for rate in ("0.11", "0.12", "0.13", "0.14", "0.15", "0.16", "0.17"):
                    screen.time("r", "New evaluation")
                    os.write(screen.descriptor, rate.encode())
                    time.sleep(1)
                    times.append(screen.time("\r", f"{len(times) + 4} results"))
            warm = once(lambda: run_cli("run digits --method finetune --quick --seed 1", home))
            own = own_method_seconds(Path(folder), home)
        finally:
            stop_runners(Path(folder))
    within("a user's method on 100 models, against the built-in one + 1 s", own[0], own[1] + 1, target=1)
    print(f"bare computation: {bare:.3f} s")
    within("key press to ranked row, against 1.25 × bare + 0.5 s", median(times), 1.25 * bare + 0.5, target=1)
    print(
        f"`run`, first ever (trains 200 models and tunes 100): {first:.1f} s; `run --quick`, warm runner: {warm:.2f} s"
    )


if __name__ == "__main__":
    main()
