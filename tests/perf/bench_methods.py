"""Every method at its defaults, against one model at a time through a DataLoader. Preparation is left out of both."""

import sys

import torch

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.configure import configure
from engine.classifier.run import ClassifierRun
from engine.config.forget_sets import parse_forget_set
from engine.describe import describe
from engine.ensemble.cache import Cache
from engine.ensemble.data import Examples
from engine.ensemble.training import finish
from engine.methods import methods
from engine.tasks import tasks
from tests.perf import plain_methods
from tests.perf.timing import faster, heading, once

CNN_EXAMPLES = 1500


def compare(benchmark, model, members, looped, target, names):
    """The loop is timed on `looped` members and scaled, since each of its models takes the same time."""
    catalog, task = describe(), benchmark.setup
    benchmark.originals(members)
    prepared = torch.randn(task.train_size, task.classes)

    def start():
        data = benchmark.forget_examples, benchmark.retain_examples
        return ClassifierRun(benchmark.original_models(range(members)), *data, benchmark.classes, task, prepared)

    for info in catalog.methods_for(catalog.task(task.name), model):
        if info.name == "do-nothing" or (names and info.name not in names):
            continue
        function, setting = (
            methods()["classifier", info.name].function,
            {each.name: each.default for each in info.options},
        )

        def stacked(function=function, setting=setting):
            run = start()
            return once(lambda: finish(function(run, **setting) or ()))

        def loop(member, name=info.name, setting=setting):
            run = plain_methods.alone(start(), member % members)
            return once(lambda: plain_methods.apply(name, run, setting))

        ours, theirs = zip(*((stacked(), loop(member)) for member in range(looped)), strict=True)
        faster(info.name, min(ours), min(theirs) * members, target)


def benchmark_for(task):
    return ClassifierBenchmark(
        task, parse_forget_set("class:3", task.classes, task.train_size), Cache(), torch.device("cpu")
    )


def main(names):
    heading("Methods on digits, 100 models")
    compare(benchmark_for(tasks()["digits"].setup), "", members=100, looped=3, target=10, names=names)

    heading(f"Methods on the small CNN, which runs one model at a time, with {CNN_EXAMPLES:,} random images")
    task = tasks()["cifar10"].setup
    images = torch.randint(256, (CNN_EXAMPLES, 32, 32, 3), dtype=torch.uint8)
    train = Examples(images, torch.arange(CNN_EXAMPLES) % 10, task.images.pixels)
    task = configure(task, {"model": "cnn", "train_epochs": 3}, {}, None, None, (train, train[:100]))
    compare(benchmark_for(task), "cnn", members=1, looped=3, target=1, names=names)


if __name__ == "__main__":
    main(sys.argv[1:])
