"""Checks the GPU path against the CPU, and times it beside the peers' ways. It needs only torch and NumPy.

The data is generated. Without a GPU it runs at a small size, whose times say nothing about a GPU.
"""

import argparse
import sys
import traceback
from dataclasses import asdict, dataclass, replace
from statistics import median

import numpy as np
import torch

from engine.classifier.scorer import ClassifierScorer
from engine.classifier.setup import Recipe
from engine.ensemble.data import Examples
from engine.ensemble.models import Ensemble, Stream, initial_weights, member_rngs, stack
from engine.ensemble.spec import Evaluation
from engine.tasks import digits
from tests.perf import baselines
from tests.perf.gpu_checks import against_the_cpu, klom_in_bfloat16, verdict
from tests.perf.gpu_trial import Trial, small
from tests.perf.precision import benchmark_on, method_and_setting, task_on
from tests.perf.timing import at_most, faster, heading, once

ASCENT = {"lr": 1e-4, "epochs": 3, "batch_norm": "update"}
LOADER_BATCH = 512


@dataclass(frozen=True)
class Brief(Recipe):
    """Trains on the first examples alone. What the models know has no bearing on the time to unlearn and score them."""

    examples: int = 0

    def train(self, models, examples):
        super().train(models, examples[: self.examples])


def evaluation(trial):
    """Each run has its own seed, so none finds its models in the cache. The originals and oracles are in memory."""
    task = trial.task(trial.few_epochs)
    task = replace(task, recipe=Brief(**asdict(trial.small_task.recipe), examples=trial.few))
    benchmark = benchmark_on(task, trial.device, trial.precision, trial.forget_words)
    scorer, (method, setting) = ClassifierScorer(benchmark, trial.models), method_and_setting("gradient-ascent", ASCENT)
    scorer.method(method, setting, seed=0, quick=True)
    results = []

    def ours(seed, quick):
        return trial.seconds(lambda: results.append(scorer.method(method, setting, seed, quick)))

    quick, full = median(ours(seed, quick=True) for seed in (1, 2, 3)), ours(4, quick=False)
    each, looped = _loop(trial, benchmark, setting)
    margins = torch.empty(trial.models, len(benchmark.examples))
    for name, split in benchmark.splits.items():
        margins[:, split] = results[-1].arrays[f"{name}/margins"]
    scoring = once(lambda: baselines.klom_by_example(benchmark.oracles(trial.models).margins.numpy(), margins.numpy()))

    work = f"gradient ascent on {trial.forget}, margins on {len(benchmark.examples):,}, KLoM; {trial.models} models"
    faster(f"{work}, {benchmark.precision}", full, each * trial.models + scoring, trial.target(10))
    print(
        f"  the loop: {each:.3f} s a model (timed on {trial.looped_models}, and scaled), and {scoring:.3f} s to score"
    )
    at_most("the same run", full, trial.target(30))
    at_most("the same, quick (the median of 3)", quick, trial.target(2))
    likeness = np.corrcoef(looped, margins[trial.looped_models])[0, 1]
    return verdict(f"the loop's margins and ours correlate by {likeness:.4f} (at least 0.9)", likeness >= 0.9)


def _loop(trial, benchmark, setting):
    """The seconds for a model, after one to warm up, and the last model's margins."""
    members = [benchmark.original_models([at]).member(0) for at in range(trial.looped_models + 1)]
    forget = baselines.image_loader(benchmark.forget_examples, setting["batch_size"], True, trial.device, trial.workers)
    everything = baselines.image_loader(benchmark.examples, LOADER_BATCH, False, trial.device, trial.workers)
    model, margins = benchmark.setup.build().to(trial.device), []

    def one(weights):
        model.load_state_dict(weights)
        margins.append(
            baselines.ascend_alone(model, forget, everything, setting["lr"], setting["epochs"], trial.device)
        )

    with baselines.fastest_kernels():
        times = [trial.seconds(lambda weights=weights: one(weights)) for weights in members]
    return median(times[1:]), margins[-1]


def training(trial):
    """Both sides make and train their models. Ours also records its graphs and copies the weights back."""
    task, count = trial.task(trial.trained_epochs), trial.trained_models
    benchmark = benchmark_on(task, trial.device, trial.precision, trial.forget_words)
    nothing = [Evaluation("nothing", lambda models, members: {})]
    benchmark.builder.collect(benchmark.spec(Stream.ORIGINALS, draw=2), 1, nothing)
    ours = trial.seconds(lambda: benchmark.builder.collect(benchmark.spec(Stream.ORIGINALS), count, nothing))

    train, in_bfloat16, theirs = benchmark.examples[: trial.train], benchmark.precision == "bfloat16", {}
    inputs = train.for_model(train.inputs).to(getattr(torch, benchmark.precision)).contiguous()

    def grouped(task, size, layout):
        baselines.train_as_groups(task, inputs[:size], train.labels[:size], count, layout, in_bfloat16)

    with baselines.fastest_kernels():
        for layout in (torch.contiguous_format, torch.channels_last):
            grouped(task, trial.batch_size + trial.train % trial.batch_size, layout)  # Meets both sizes of batch.
            theirs[layout] = trial.seconds(lambda layout=layout: grouped(task, trial.train, layout))
    work = f"training {count} models for {trial.trained_epochs} epochs on {trial.train:,}, {benchmark.precision}"
    faster(work, ours, min(theirs.values()), trial.target(2))
    print("  the grouped trainer, whose faster layout counts:", *(f"{k} {v:.3f} s;" for k, v in theirs.items()))
    return True


def stacking(trial):
    print(f"ms for a step of one model, in runs of {trial.short_steps} steps / {trial.long_steps} steps")
    for name, sizes in trial.groups:
        if name == "mlp":
            task, examples = digits.SETUP, Examples(torch.rand(trial.train, 64), trial.data[0].labels)
        else:
            task, examples = task_on(trial.data, name), trial.data[0]
        times = {size: _step_times(trial, task, examples.to(trial.device), size) for size in sizes}
        cells = (f"{size} at once {1e3 * short:.3f} / {1e3 * long:.3f}" for size, (short, long) in times.items())
        short, long = (min(times, key=lambda size, at=at: times[size][at]) for at in range(2))
        default = (trial.device.type == "cuda" and task.gpu_group_size) or task.group_size
        print(f"{name}: {'; '.join(cells)}. Best {short} / {long}; the default is {default}")
    print("A GPU's defaults are each `gpu_group_size` in engine/classifier/architectures.py and engine/tasks/.")
    return True


def _step_times(trial, task, examples, size):
    rngs, precision = (
        member_rngs(Stream.ORIGINALS, range(size), draw=1),
        task.precision_on(trial.device, trial.precision),
    )
    weights = stack(initial_weights(task.build, rngs), trial.device)
    models = Ensemble(task.build().to(trial.device), weights, rngs, precision=precision)
    recipe = replace(
        task.recipe, epochs=1, warm_up=0, lr=0.01, batch_size=min(task.recipe.batch_size, trial.batch_size)
    )

    def each(steps):
        data = examples[torch.arange(steps * recipe.batch_size) % len(examples)]
        return trial.seconds(lambda: recipe.train(models, data)) / steps / size

    each(trial.short_steps)
    return each(trial.short_steps), each(trial.long_steps)


PARTS = {"cpu": against_the_cpu, "precision": klom_in_bfloat16, "evaluation": evaluation}
PARTS |= {"training": training, "stacking": stacking}


def run(trial, parts=tuple(PARTS)):
    """Returns the parts that failed a check or raised. A missed target is printed, and is no failure."""
    device = torch.cuda.get_device_name(trial.device) if trial.device.type == "cuda" else "the CPU"
    heading(f"{trial.model} on {device}, torch {torch.__version__}{'' if trial.has_targets else ', at a small size'}")
    passed = {}

    def attempt(name):
        try:
            passed[name] = PARTS[name](trial)
        except Exception:  # The other parts still have something to tell.
            traceback.print_exc()

    for name in parts:
        print(f"\n[{name}]", flush=True)
        print(f"({once(lambda name=name: attempt(name)):.0f} s)", flush=True)
    return [name for name in parts if not passed.get(name)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--small", action="store_true", help="the small size on a GPU too")
    parser.add_argument("--precision", choices=("auto", "float32", "bfloat16"), default="auto")
    given, has_gpu = parser.parse_args(), torch.cuda.is_available()
    sized = Trial if has_gpu and not given.small else small
    if failed := run(sized(torch.device("cuda" if has_gpu else "cpu"), precision=given.precision), given.only):
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
