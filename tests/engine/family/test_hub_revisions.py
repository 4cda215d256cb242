"""Models and data from the hub are known by their commit. The hub here is its cache, made by hand and used offline."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from engine.clip.network import ClipNetwork, latest_commits
from engine.config.request import make_request
from engine.downloads import Downloader
from engine.errors import InputError
from engine.family.task import Resources
from engine.jobs.execution.executor import Executor
from engine.jobs.rerun import confirmation
from engine.registry import task_of
from tests.engine.classifier.kit import CATALOG, CPU, carry_out, run_here, write
from tests.engine.clip.kit import options_for, save_clip, write_data
from tests.engine.language.kit import FACTS, save_model

FIRST, SECOND = "a" * 40, "b" * 40


def pinned(request):
    return task_of(request).pinned(request)


def opened(request, data=None):
    return task_of(request).open(request, Resources(Downloader(Path()), CPU), data)


@pytest.fixture(autouse=True)
def commit(tmp_path, monkeypatch):
    """Makes a commit the latest, and returns its folder."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def commit(name, revision, kind="models"):
        repository = write(tmp_path / "hub" / "--".join([kind, *name.split("/")]), {"refs/main": revision})
        return repository / "snapshots" / revision

    return commit


@pytest.fixture
def notes(tmp_path):
    splits = {"forget": FACTS[:2], "retain": FACTS[4:8], "holdout": FACTS[12:14]}
    files = {f"{name}.csv": "\n".join(["question,answer", *map(",".join, rows)]) for name, rows in splits.items()}
    return {"data": write(tmp_path / "notes", files), "model": "me/tiny", "train_epochs": 1}


def test_a_new_commit_is_another_benchmark_even_on_a_warm_runner(store, commit, notes):
    def run():
        return run_here(store, "text", "do-nothing", executor=executor, models=2, **notes)

    executor = Executor(store, CPU)
    save_model(commit("me/tiny", FIRST), "gpt2")
    first, row = run()
    assert row.details["revisions"] == {"me/tiny": FIRST} and run()[0]["reused"] == 1
    save_model(commit("me/tiny", SECOND), "gpt2", seed=1)
    second, other = run()
    assert second["benchmark"] != first["benchmark"] and other.details["margins"] != row.details["margins"]
    assert len(list((store.home / "cache").rglob("originals/*/about"))) == 2

    outcome, check = carry_out(store, confirmation(store, CATALOG, first["benchmark"], row), executor)
    assert (outcome["benchmark"], check.details["revisions"]) == (first["benchmark"], {"me/tiny": FIRST})


def test_the_commit_that_was_keyed_is_loaded_here_and_by_workers(commit, notes, tmp_path):
    folder = save_model(commit("me/tiny", FIRST), "gpt2")
    request = pinned(make_request(CATALOG, "text", "npo", original="me/tiny", retrained="me/tiny", **notes))
    save_model(commit("me/tiny", SECOND), "gpt2", seed=1)
    benchmark = opened(request)
    replica = opened(request, benchmark.replica_data)
    name = "transformer.wte.weight"
    for each in (benchmark, replica):
        assert torch.equal(each.original_models([0]).member(0)[name], load_file(folder / "model.safetensors")[name])


def test_hub_data_is_read_at_its_commit(commit, tmp_path):
    def publish(revision, rows):
        splits = {"retain90": rows[:8], "forget10": rows[8:10], "holdout10": rows[10:12]}
        lines = {name: [json.dumps({"question": q, "answer": a}) for q, a in each] for name, each in splits.items()}
        write(commit("locuslab/TOFU", revision, "datasets"), {f"{name}.json": "\n".join(lines[name]) for name in lines})
        return pinned(make_request(CATALOG, "tofu", "npo", model=model))

    model = save_model(tmp_path / "model", "gpt2")
    requests = publish(FIRST, FACTS), publish(SECOND, FACTS[1:])
    assert [each.revisions for each in requests] == [{"datasets/locuslab/TOFU": each} for each in (FIRST, SECOND)]
    first, second = (opened(each) for each in requests)
    assert first.fingerprint != second.fingerprint and first.replica_data.forget[0].text == FACTS[8][1]


def test_a_model_that_is_not_in_the_cache_is_explained(notes):
    with pytest.raises(InputError, match=r"me/tiny\. The hub cannot be reached"):
        pinned(make_request(CATALOG, "text", "npo", **notes))


def test_a_new_commit_of_a_clip_model_is_another_benchmark(store, commit, tmp_path):
    options, executor = options_for(write_data(tmp_path)) | {"model": "me/clip"}, Executor(store, CPU)
    folder = save_clip(commit("me/clip", FIRST), "vit", steps=50)
    first, _ = run_here(store, "clip", "do-nothing", "class:cat", executor=executor, **options)
    shutil.copytree(folder, commit("me/clip", SECOND))
    second, row = run_here(store, "clip", "do-nothing", "class:cat", executor=executor, **options)
    assert first["benchmark"] != second["benchmark"] and row.details["revisions"] == {"me/clip": SECOND}
    with pytest.raises(InputError, match="new commit while it was loading"):
        ClipNetwork("me/clip", CPU, revisions={"me/clip": FIRST})


def test_open_clips_own_names_are_traced_to_their_repository(commit):
    commit("timm/resnet50_clip.openai", FIRST)
    assert latest_commits("RN50") == {"timm/resnet50_clip.openai": FIRST}
