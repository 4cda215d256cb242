"""Evaluations on digits within this process."""

import torch

from engine.classifier.benchmark import ClassifierBenchmark
from engine.config.forget_sets import parse_forget_set
from engine.ensemble.cache import Cache
from engine.methods import methods
from engine.tasks import tasks


def digits_benchmark(forget, cache=None, draw=1):
    task = tasks()["digits"].setup
    forget_set = parse_forget_set(forget, task.classes, task.train_size)
    return ClassifierBenchmark(task, forget_set, cache or Cache(), torch.device("cpu"), draw)


def method_and_setting(name, **changes):
    method = methods()["classifier", name]
    return method, {option.name: option.default for option in method.info.options} | changes
