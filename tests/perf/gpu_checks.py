"""The checks of `bench_gpu`. Each prints what it found, and returns whether that is in order."""

import logging
from dataclasses import replace
from logging.handlers import BufferingHandler
from math import inf
from unittest.mock import patch

import torch

from engine.classifier.evaluation import evaluate
from engine.classifier.run import ClassifierRun
from engine.ensemble import cuda_graph
from engine.ensemble.models import Ensemble, Stream, member_rngs, stack
from engine.ensemble.training import finish
from engine.scoring.klom import klom
from tests.perf.precision import RUNS, benchmark_on, compare, method_and_setting

CPU = torch.device("cpu")
# Largest relative errors against float32 on the CPU: of margins, and of a method's change to the weights.
LIMITS = {"float32": (1e-3, 0.02), "bfloat16": (0.03, 0.3)}


def verdict(words, is_right):
    print(f"{words}: {'ok' if is_right else 'FAILED'}")
    return is_right


def _close(name, found, wanted, limit):
    error = ((found.cpu() - wanted).norm() / wanted.norm()).item()
    return verdict(f"{name}: relative error {error:.1e} (limit {limit})", error < limit)


def _ensemble(task, members, device, precision):
    rngs = member_rngs(Stream.METHOD, range(len(members)), draw=1)
    return Ensemble(task.build().to(device), stack(members, device), rngs, precision=precision)


def _flat(models):
    return torch.cat([each.detach().flatten() for each in models.parameters])


def against_the_cpu(trial):
    """From the same two trained models."""
    task, device = trial.small_task, trial.device
    originals = benchmark_on(task, device, "float32", trial.forget_words).original_models(range(2))
    members, examples = [originals.member(at) for at in range(2)], task.load()[0][: trial.forget]

    def results(device, precision, count):
        models, data = _ensemble(task, members[:count], device, precision), examples.to(device)
        margins, before = evaluate(models, data, len(data))["margins"], _flat(models)
        method, setting = method_and_setting("gradient-ascent", RUNS["gradient-ascent"])
        finish(method.function(ClassifierRun(models, data, data, (), task), **setting))
        return margins, _flat(models) - before

    found = []
    for count, how in ((1, "alone"), (2, "stacked")):
        wanted = results(CPU, "float32", count)
        for precision in LIMITS.keys() - {"float32"} if device == CPU else LIMITS:
            parts = zip(
                ("margins", "ascent"), results(device, precision, count), wanted, LIMITS[precision], strict=True
            )
            found += [_close(f"{name}, {precision}, {how}", *rest) for name, *rest in parts]
    if cuda_graph.can_record(device):
        found += [_replay(trial, members, precision) for precision in LIMITS]
    if device == CPU:
        print("With no GPU, only bfloat16 is compared, and neither the scoring nor a CUDA graph is checked.")
        return all(found)
    return all([*found, _scoring(device)])


def _scoring(device):
    sides = torch.randn(2, 100, 60_000, generator=torch.Generator().manual_seed(0)) * 3 + 5
    share = ((klom(*sides.to(device)).cpu() - klom(*sides)).abs() < 1e-5).float().mean()
    return verdict(f"KLoM of the same margins: {share:.2%} of examples within 1e-5 (at least 99.5%)", share >= 0.995)


def _replay(trial, members, precision):
    task, trained, warnings = trial.small_task, [], BufferingHandler(capacity=100)
    cuda_graph.log.addHandler(warnings)
    for fewest_steps in (inf, 0):
        models = _ensemble(task, members[:1], trial.device, precision)
        with patch.object(cuda_graph, "FEWEST_STEPS", fewest_steps):
            replace(task.recipe, epochs=2, warm_up=0, lr=0.01).train(models, task.load()[0].to(trial.device))
        trained.append(_flat(models))
    cuda_graph.log.removeHandler(warnings)
    reasons = [each.getMessage() for each in warnings.buffer if each.levelno >= logging.WARNING]
    words = " ".join([f"training in {precision} with a CUDA graph equals that without, bit for bit", *reasons])
    return verdict(words, torch.equal(*trained) and not reasons)


def klom_in_bfloat16(trial):
    agrees = compare(trial.small_task, trial.device, trial.checked_models, trial.forget_words)
    return verdict("bfloat16 stays within float32's intervals", agrees)
