"""Small benchmarks and data files for these tests."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from PIL import Image

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.configure import configure
from engine.classifier.run import ClassifierRun
from engine.classifier.scorer import ClassifierScorer
from engine.config.forget_sets import parse_forget_set
from engine.config.request import make_request
from engine.describe import describe
from engine.ensemble.cache import Cache
from engine.ensemble.data import Examples
from engine.ensemble.training import finish
from engine.jobs.earlier_versions import earlier_versions
from engine.jobs.execution.executor import Executor
from engine.methods import methods
from engine.tasks import tasks
from store.db.results import read_result

CPU = torch.device("cpu")
CATALOG = describe()
DIGITS = tasks()["digits"].setup
NAMES = [method.name for method in CATALOG.methods if method.family == "classifier"]


def images(count, side=32, classes=10, seed=0):
    """Noise over a pattern for each class, and the labels."""
    labels = np.arange(count) % classes
    patterns = np.random.RandomState(99).randint(0, 128, (classes, 4, 4, 3)).repeat(side // 4, 1).repeat(side // 4, 2)
    return (patterns[labels] + np.random.RandomState(seed).randint(0, 128, (count, side, side, 3))).astype(
        np.uint8
    ), labels


def png(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "png")
    return file.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def cifar_files(train, val):
    """The official binary layout."""
    names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    parts = [*zip(*(np.split(each, 5) for each in train), strict=True), val]
    return {
        f"cifar-10-batches-bin/{name}.bin": np.column_stack(
            [labels, pixels.transpose(0, 3, 1, 2).reshape(len(labels), -1)]
        )
        .astype(np.uint8)
        .tobytes()
        for name, (pixels, labels) in zip(names, parts, strict=True)
    }


def cnn_task(**options):
    task = tasks()["cifar10"].setup
    parts = [Examples(*map(torch.tensor, images(count, 16, 4, count)), task.images.pixels) for count in (80, 20)]
    return configure(task, {"model": "cnn", "train_epochs": 4, "train_batch_size": 16} | options, {}, None, None, parts)


def new_benchmark(task, words="class:3", device=CPU, **options):
    return ClassifierBenchmark(task, parse_forget_set(words, task.classes, task.train_size), Cache(), device, **options)


@cache
def benchmark_of(model, words="class:3"):
    """`mlp` is the real digits task. `short` trains for less, and `cnn` has batch norm."""
    short = replace(DIGITS, recipe=replace(DIGITS.recipe, epochs=3))
    return new_benchmark(cnn_task() if model == "cnn" else short if model == "short" else DIGITS, words)


def setting_of(benchmark, name, **changes):
    task = CATALOG.task(benchmark.setup.name)
    info = CATALOG.method(task, name, "" if task.takes_seconds else "cnn")
    return {option.name: changes.get(option.name, option.default) for option in info.options}


def evaluate(benchmark, name, models=20, extras=(), **changes):
    return ClassifierScorer(benchmark, models, extras=extras).method(
        methods()["classifier", name], setting_of(benchmark, name, **changes)
    )


def start(benchmark, members=(0, 1)):
    benchmark.originals(max(members) + 1)
    prepared = torch.randn(
        benchmark.setup.train_size, benchmark.setup.classes, generator=torch.Generator().manual_seed(0)
    )
    data = benchmark.forget_examples, benchmark.retain_examples
    return ClassifierRun(
        benchmark.original_models(members), *data, benchmark.classes, benchmark.setup, prepared.to(benchmark.device)
    )


def applied(benchmark, name, members=(0, 1), run=None, **changes):
    """The models after the method. Options that it lacks are ignored."""
    run = run or start(benchmark, members)
    finish(methods()["classifier", name].function(run, **setting_of(benchmark, name, **changes)) or ())
    return run.models


def same(first, second):
    return all(torch.equal(first.weights[name], second.weights[name]) for name in first.weights)


def run_here(store, task, method, forget=None, options=None, catalog=CATALOG, executor=None, **more):
    """A whole job in this process. Returns its outcome and its first result."""
    catalog = replace(catalog, earlier_versions=earlier_versions(store))
    request = make_request(catalog, task, method, forget, options, **more)
    return carry_out(store, request, executor)


def carry_out(store, request, executor=None):
    outcome = (executor or Executor(store, CPU)).run(request, store.home / "cache", lambda phase, share: None)
    with store.read() as connection:
        return outcome, read_result(connection, outcome["benchmark"], outcome["results"][0])
