import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.svm import SVC

from engine.classifier.metrics.accuracy import accuracies
from engine.classifier.metrics.mia import confidence_attack
from engine.classifier.metrics.over_unlearning import jensen_shannon
from engine.classifier.metrics.tow import tug_of_war
from engine.classifier.metrics.ulira import balanced_accuracy
from engine.classifier.scorer import ClassifierScorer
from engine.config.request import make_request
from engine.errors import InputError
from engine.jobs.cache.folder import CacheFolder
from engine.methods import methods
from engine.scoring.klom import margins
from store.db.margins import load_split
from store.metrics import KNOWN, Direction
from store.ranking.board import load_board
from store.ranking.table import Ranking, View
from tests.engine.classifier.kit import CATALOG, DIGITS, benchmark_of, cnn_task, evaluate, new_benchmark, run_here

EXTRAS = ("mia", "over-unlearning", "relearning")
SMALL = {"models": 4, "train_epochs": 3}


def draws(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_accuracies_and_tug_of_war():
    right = {"forget": [[1, 0]], "retain": [[1, 1]], "val": [[0, 1, 1, 0]]}
    found = accuracies(
        {name: torch.tensor(each).bool() for name, each in right.items()}, torch.tensor([1, 0, 0, 0]).bool()
    )
    assert found == pytest.approx(
        {"acc_forget": 50, "acc_retain": 100, "acc_val": 50, "acc_val_forget": 0, "acc_val_retain": 200 / 3}
    )
    assert tug_of_war(found, {"acc_forget": 0, "acc_retain": 100, "acc_val": 70}) == pytest.approx(0.5 * 0.8)


@pytest.mark.parametrize(("shift", "models", "expected"), [(0, 100, 50), (0, 5, 50), (2, 100, 84.1), (30, 10, 100)])
def test_ulira_reaches_the_best_accuracy_between_two_gaussians(shift, models, expected):
    assert balanced_accuracy(draws(models, 4000) + shift, draws(100, 4000, seed=1))["ulira"] == pytest.approx(
        expected, abs=1
    )


def test_ulira_is_missing_with_too_few_shadows():
    assert balanced_accuracy(draws(2, 10), draws(2, 10)) == {}


def test_the_confidence_attack_equals_an_svc_on_every_example():
    splits = {
        "forget": draws(1, 500) * 3,
        "retain": draws(1, 300, seed=1) * 2 + 4,
        "val": draws(1, 300, seed=2) * 3 + 1,
    }
    forget, retain, val = (each.sigmoid().T.numpy() for each in splits.values())
    attack = SVC(C=3, gamma=1).fit(np.concatenate([retain, val]), [1] * 300 + [0] * 300)
    found = confidence_attack(splits, torch.zeros(300).bool(), lambda *_: None)["mia"]
    assert 20 < found < 90 and found == pytest.approx(100 * (1 - attack.predict(forget).mean()), abs=0.5)


def test_jensen_shannon_runs_from_zero_to_ln_two():
    first, second = torch.tensor([[1.0, 0], [0.3, 0.7]]), torch.tensor([[0, 1.0], [0.3, 0.7]])
    assert jensen_shannon(first, second).tolist() == pytest.approx([math.log(2), 0], abs=1e-6)


def test_the_metrics_tell_methods_apart_on_digits():
    benchmark = benchmark_of("mlp")
    spotter, crude, fisher, untouched = (
        evaluate(benchmark, name, extras=EXTRAS).metrics
        for name in ("spotter", "random-labels", "fisher", "do-nothing")
    )
    retrained = ClassifierScorer(benchmark, 20, extras=EXTRAS).oracles().metrics
    assert retrained["tow"] == 1 and untouched["tow"] < 0.01 and retrained["ulira"] == pytest.approx(50, abs=5)
    assert retrained["mia"] > 95 and untouched["mia"] < 10
    assert spotter["acc_val_forget"] == 0 and spotter["acc_val_retain"] > 90 and untouched["acc_val_forget"] > 90
    assert 2 * spotter["over_unlearning"] < crude["over_unlearning"] < untouched["over_unlearning"] <= math.log(2)
    # Fisher forgetting only hides the class in the head, so a prototype brings it back.
    assert (
        fisher["acc_forget"] < 1
        and fisher["proto_forget"] > 25 + spotter["proto_forget"]
        and fisher["proto_retain"] > 90
    )
    assert all(key in KNOWN for key in spotter)


def test_extra_metrics_change_no_other():
    benchmark = benchmark_of("cnn")
    plain, extra = (evaluate(new_benchmark(benchmark.setup), "delete", 3, extras).metrics for extras in ((), EXTRAS))
    assert {key: extra[key] for key in plain} == plain | {"seconds": extra["seconds"]}


@pytest.mark.parametrize("task", [DIGITS, cnn_task(train_epochs=10)], ids=["digits", "cnn"])
def test_the_gaussian_score_finds_the_noise_only_in_models_that_saw_it(task):
    benchmark = new_benchmark(task, "noisy:5%" if task is DIGITS else "noisy:40")
    scorer, chance = ClassifierScorer(benchmark, 10), 2 / math.sqrt(len(benchmark.splits["forget"]))
    assert abs(scorer.oracles().metrics["gus"]) < chance < abs(scorer.originals().metrics["gus"])
    clean = new_benchmark(task, benchmark.forget.words.replace("noisy", "random"))
    changed = (benchmark.examples.inputs != clean.examples.inputs).flatten(1).any(1).nonzero().flatten()
    assert torch.equal(changed, benchmark.splits["forget"]) and benchmark.fingerprint != clean.fingerprint


def test_directions():
    assert [KNOWN[key].direction for key in ("acc_val_forget", "mia")] == [Direction.RETRAIN] * 2
    assert [(KNOWN[key].direction, KNOWN[key].target) for key in ("ulira", "gus")] == [
        (Direction.NEAREST, 50),
        (Direction.NEAREST, 0),
    ]
    assert [KNOWN[key].direction for key in ("over_unlearning", "proto_forget")] == [Direction.LOWER] * 2
    assert [KNOWN[key].direction for key in ("tow", "acc_val_retain", "proto_retain")] == [Direction.HIGHER] * 3


@pytest.mark.parametrize(
    ("metrics", "forget", "message"),
    [
        ("relearning", "random:5", "whole classes"),
        ("gus", "class:3", "noisy:2%"),
        ("miaa", "class:3", "Did you mean mia"),
    ],
)
def test_unsuited_metrics_are_refused(metrics, forget, message):
    with pytest.raises(InputError, match=message):
        make_request(CATALOG, "digits", "finetune", forget, metrics=metrics)


def test_adding_a_metric_without_weights_says_that_it_runs_again(store):
    _, first = run_here(store, "digits", "delete", metrics="mia", **SMALL)
    outcome, second = run_here(store, "digits", "delete", metrics="relearning", **SMALL)
    assert outcome["reused"] == 0 and "must run again" in outcome["notes"][0]
    assert second.id == first.id and second.metrics["mia"] == first.metrics["mia"] and "proto_forget" in second.metrics
    rows = Ranking(load_board(store, outcome["benchmark"]), View()).board
    assert rows.values("mia").null_count() == rows.values("proto_forget").null_count() == 0
    assert run_here(store, "digits", "delete", metrics="mia,relearning", **SMALL)[0]["reused"] == 1


def test_kept_weights_are_state_dicts_and_spare_a_second_run(store, monkeypatch):
    _, result = run_here(store, "digits", "delete", keep_weights=True, **SMALL)
    CacheFolder(store.home / "cache").prune()
    files, forget = (
        sorted(Path(result.details["weights"]).iterdir()),
        load_split(store, result.details["margins"], "forget"),
    )
    model, examples = DIGITS.build(), DIGITS.load()[0][torch.tensor(forget["examples"])]
    model.load_state_dict(load_file(files[2]))
    assert len(files) == 4
    assert margins(model(examples.inputs), examples.labels).tolist() == pytest.approx(forget["margins"][2], abs=1e-4)

    def refuse(*_, **__):
        raise RuntimeError("the method ran")

    monkeypatch.setattr("engine.registry.built_in", lambda *key: replace(methods()[key], function=refuse))
    outcome, more = run_here(store, "digits", "delete", metrics="relearning", **SMALL)
    assert (
        "notes" not in outcome
        and "proto_forget" in more.metrics
        and more.details["weights"] == result.details["weights"]
    )
    assert {key: more.metrics[key] for key in result.metrics} == result.metrics
    with pytest.raises(RuntimeError, match="the method ran"):
        run_here(store, "digits", "delete", again=True, **SMALL)
    assert all(file.exists() for file in files)


def test_keep_after_an_estimate_keeps_every_member(store):
    run_here(store, "digits", "delete", quick=True, models=12, train_epochs=3)
    _, result = run_here(store, "digits", "delete", keep_weights=True, models=12, train_epochs=3)
    assert len(list(Path(result.details["weights"]).iterdir())) == 12
    _, later = run_here(store, "digits", "delete", quick=True, metrics="mia", models=12, train_epochs=3)
    assert "estimate" not in later.flags and "mia" in later.metrics
