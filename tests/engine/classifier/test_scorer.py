"""Whole evaluations on digits, in this process and with the cache in memory."""

from dataclasses import replace

import pytest
import torch

from engine.classifier import benchmark as benchmark_module
from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.scorer import ClassifierScorer
from engine.config.forget_sets import parse_forget_set
from engine.ensemble.cache import Cache
from engine.methods import methods
from engine.tasks import tasks

DIGITS = tasks()["digits"].setup
SHORT = replace(DIGITS, recipe=replace(DIGITS.recipe, epochs=2))


def benchmark_for(words="class:3", task=DIGITS, cache=None, device="cpu", **options):
    forget = parse_forget_set(words, task.classes, task.train_size)
    return ClassifierBenchmark(task, forget, cache or Cache(), torch.device(device), **options)


def evaluate(benchmark, name, models=100, seed=0, quick=False, also_epochs=(), **changes):
    method = methods()["classifier", name]
    setting = {option.name: option.default for option in method.info.options} | changes
    return ClassifierScorer(benchmark, models).method(method, setting, seed, quick, also_epochs)


def same_margins(first, second):
    return all(torch.equal(first.arrays[key], second.arrays[key]) for key in first.arrays)


class CountingCache(Cache):
    def __init__(self):
        super().__init__()
        self.made = []

    def save(self, key, kind, entries):
        super().save(key, kind, entries)
        if kind != "weights":
            self.made.append((key.split("/")[1], len(entries)))


@pytest.fixture(scope="module")
def benchmark():
    return benchmark_for()


def test_retraining_reaches_the_floor_on_seeds_of_its_own(benchmark):
    retrained = evaluate(benchmark, "retrain")
    assert retrained.metrics["klom"] == pytest.approx(retrained.details["floor"], rel=0.25)
    assert retrained.flags == [] and "klom" in retrained.details["at_floor"]
    assert retrained.metrics["cost"] == 100 and retrained.metrics["acc_forget"] == 0


def test_doing_nothing_forgets_nothing(benchmark):
    untouched = evaluate(benchmark, "do-nothing")
    assert untouched.metrics["klom_forget"] > 9 and untouched.metrics["acc_forget"] > 99
    assert untouched.metrics["cost"] == 0 and untouched.metrics["acc_val"] > 97
    splits = [untouched.metrics[f"klom_{split}"] for split in ("forget", "retain", "val")]
    assert untouched.metrics["klom"] == pytest.approx(sum(splits) / 3)
    assert same_margins(untouched, ClassifierScorer(benchmark).originals())


@pytest.mark.parametrize(("name", "most"), [("finetune", 80), ("gradient-ascent", 95), ("random-labels", 10)])
def test_methods_forget_and_keep_the_rest_at_their_defaults(benchmark, name, most):
    metrics = evaluate(benchmark, name).metrics
    assert metrics["acc_forget"] < most and metrics["acc_retain"] > 90


def test_a_method_that_breaks_one_model_is_unreliable(benchmark):
    def break_one(run):
        if len(run.models) == 10:
            run.models.weights["2.weight"].data[4] *= -100

    broken = ClassifierScorer(benchmark).method(
        replace(methods()["classifier", "do-nothing"], function=break_one), {}, seed=9
    )
    assert broken.flags == ["unreliable"] and broken.details["outlying_models"] == [4]
    assert "at_floor" not in broken.details


def test_cost_is_a_share_of_retraining(benchmark):
    assert evaluate(benchmark, "finetune", quick=True, epochs=3).metrics["cost"] == pytest.approx(100 * 3 / 30)


def test_a_diverged_run_has_no_score(benchmark):
    diverged = evaluate(benchmark, "gradient-ascent", lr=1e30)
    assert diverged.flags == ["diverged"] and "klom" not in diverged.metrics and not diverged.arrays


@pytest.mark.parametrize(("name", "changes"), [("do-nothing", {}), ("retrain", {}), ("finetune", {"lr": 0.05})])
def test_a_quick_run_predicts_the_full_one(benchmark, name, changes):
    quick, full = (evaluate(benchmark, name, quick=quick, **changes) for quick in (True, False))
    low, high = quick.details["intervals"]["klom"]
    assert quick.flags == ["estimate"] and len(quick.arrays["forget/margins"]) == 10
    assert low <= full.metrics["klom"] <= high < low + 1


def test_the_seed_fixes_the_method_and_nothing_else():
    benchmarks = [benchmark_for(task=SHORT) for _ in range(3)]
    first, again, other = (
        evaluate(each, "finetune", 12, seed, epochs=1) for each, seed in zip(benchmarks, (0, 0, 1), strict=True)
    )
    assert same_margins(first, again) and not same_margins(first, other)
    assert torch.equal(benchmarks[0].oracles(12).margins, benchmarks[2].oracles(12).margins)
    assert "mostly noise" in first.details["notes"][0] and "at_floor" not in first.details


def test_group_size_changes_results_only_by_rounding():
    together, apart = (evaluate(benchmark_for(task=SHORT, group_size=size), "random-labels", 12) for size in (12, 5))
    torch.testing.assert_close(together.arrays["val/margins"], apart.arrays["val/margins"], atol=1e-3, rtol=0)


@pytest.mark.gpu
def test_a_gpu_agrees_with_the_cpu():
    cpu, gpu = (evaluate(benchmark_for(device=device), "finetune", lr=0.05).metrics for device in ("cpu", "cuda"))
    assert gpu["klom"] == pytest.approx(cpu["klom"], abs=0.1)


def test_only_missing_members_are_trained_and_originals_serve_every_forget_set():
    cache = CountingCache()
    for words, models in (("class:3", 4), ("class:3", 4), ("class:3", 10), ("random:50", 10)):
        evaluate(benchmark_for(words, SHORT, cache), "do-nothing", models)
    trained = [each for each in cache.made if each[0] != "runs"]
    assert trained == [("originals", 4), ("oracles", 4), ("originals", 6), ("oracles", 6), ("oracles", 10)]


@pytest.mark.parametrize("most_examples", [2000, 100])
def test_promotion_reuses_the_quick_members_and_equals_a_full_run(monkeypatch, most_examples):
    monkeypatch.setattr(benchmark_module, "QUICK_EXAMPLES", most_examples)
    steps = []
    benchmark = benchmark_for(
        task=SHORT, report=lambda phase, share: steps.append(share) if phase == "finetune" else None
    )
    quick = evaluate(benchmark, "finetune", 20, quick=True, epochs=1)
    assert quick.arrays["retain/margins"].shape[1] == min(most_examples, len(benchmark.splits["retain"]))
    assert quick.arrays["forget/margins"].shape[1] == len(benchmark.splits["forget"])
    steps.clear()
    promoted = evaluate(benchmark, "finetune", 20, epochs=1)
    assert steps and not [share for share in steps if 0 < share < 0.5]
    assert same_margins(promoted, evaluate(benchmark_for(task=SHORT), "finetune", 20, epochs=1))


def test_a_list_of_epochs_is_scored_in_one_pass():
    cache = CountingCache()
    benchmark = benchmark_for(task=SHORT, cache=cache)
    evaluate(benchmark, "finetune", 5, also_epochs=[1, 3], epochs=3)
    cache.made.clear()
    on_the_way, by_itself = (evaluate(each, "finetune", 5, epochs=1) for each in (benchmark, benchmark_for(task=SHORT)))
    assert cache.made == []
    assert same_margins(on_the_way, by_itself) and on_the_way.metrics["cost"] == by_itself.metrics["cost"]


def test_running_out_of_memory_shrinks_the_group():
    finetune, sizes = methods()["classifier", "finetune"], []

    def greedy(run, **options):
        sizes.append(len(run.models))
        if len(run.models) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")
        yield from finetune.function(run, **options)

    shrunk = ClassifierScorer(benchmark_for(task=SHORT), 8).method(replace(finetune, function=greedy), {"epochs": 1})
    whole = ClassifierScorer(benchmark_for(task=SHORT), 8).method(finetune, {"epochs": 1})
    assert sizes == [8, 4, 2, 2, 2, 2]
    torch.testing.assert_close(shrunk.arrays["val/margins"], whole.arrays["val/margins"], atol=1e-3, rtol=0)


def test_the_hardest_examples_are_the_same_for_every_draw():
    first, second = (benchmark_for("hardest:15", SHORT, draw=draw) for draw in (1, 2))
    assert first.fingerprint == second.fingerprint
    means = first.originals(20).margins.mean(0)
    assert means[first.splits["forget"]].max() <= means[first.splits["retain"]].min()
    assert not torch.equal(first.originals(2).margins, second.originals(2).margins)
