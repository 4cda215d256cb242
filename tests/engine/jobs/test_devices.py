"""Choosing GPUs. No GPU is needed: the catalog says which there are, and no runner is started."""

from dataclasses import replace

import pytest

from engine.errors import InputError
from engine.jobs import dispatch, queue
from engine.jobs.gpus import Gpu
from engine.jobs.launch import Launch
from tests.jobs import job, submit

GIB = 2**30


@pytest.fixture
def box(monkeypatch):
    used = {"GPU-a": 70, "GPU-b": 5, "GPU-c": 30}
    cards = [Gpu(index, uuid, 50, size * GIB, 80 * GIB) for index, (uuid, size) in enumerate(used.items())]
    monkeypatch.setattr(dispatch, "gpus", lambda: cards)
    monkeypatch.setattr(queue, "start_runners", lambda store, jobs: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return tuple(used)


def test_jobs_take_the_freest_gpus_one_each(store, catalog, box):
    ids = [submit(store, replace(catalog, gpus=box), seed=seed) for seed in range(4)]
    assert [job(store, each).slot for each in ids] == ["GPU-b", "GPU-c", "GPU-a", None]
    queue.cancel(store, ids[1])
    assert job(store, ids[3]).slot == "GPU-c"


def test_a_job_stays_within_the_gpus_that_it_was_launched_with(store, catalog, box, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    ids = [submit(store, replace(catalog, gpus=("GPU-c", "GPU-a")), seed=seed) for seed in range(3)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    jobs = [job(store, each) for each in ids]
    assert [each.slot for each in jobs] == ["GPU-c", "GPU-a", None]
    assert [Launch(**each.launch).environment(each.slot)["CUDA_VISIBLE_DEVICES"] for each in jobs[:2]] == ["2", "0"]


def test_a_warm_runner_is_kept_unless_another_gpu_is_much_freer():
    assert dispatch.freest("ab", {"a": 75, "b": 80}, warm="a") == "a"
    assert dispatch.freest("ab", {"a": 20, "b": 80}, warm="a") == "b"


@pytest.mark.parametrize(
    ("gpus", "device", "message"),
    [((), "cuda", "No CUDA GPU"), (("GPU-a",), "cuda:1", "no cuda:1"), ((), "tpu", "Unknown device")],
)
def test_a_device_that_is_not_there_is_an_error(store, catalog, box, gpus, device, message):
    with pytest.raises(InputError, match=message):
        Launch.here(store, replace(catalog, gpus=gpus), device)


def test_the_header_shows_load_and_memory():
    assert Gpu(0, "GPU-a", 71, 12 * GIB, 80 * GIB).summary == "GPU0 71% 12/80G"
