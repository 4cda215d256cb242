"""Replayed training steps. Without a GPU, a tape of torch's operations stands for a CUDA graph."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from engine.ensemble import cuda_graph
from tests.engine.classifier.kit import CPU, applied, benchmark_of, cnn_task, new_benchmark, same
from tests.perf.gpu_checks import against_the_cpu
from tests.perf.gpu_trial import small


class Tape(TorchDispatchMode):
    """Like a graph, it repeats the operations on the same memory, and none of the Python around them."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        results = operation(*arguments, **(options or {}))
        if not operation.is_view:
            self.calls.append((operation, arguments, options or {}, results))
        return results

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operation, arguments, options, results in self.calls:
            for kept, new in zip(tree_leaves(results), tree_leaves(operation(*arguments, **options)), strict=True):
                if kept is not None and kept is not new:
                    kept.copy_(new)


def tape_steps(monkeypatch, spoil=lambda tape: None):
    tapes = []

    def record(work, device):
        with Tape() as tape:
            results = work()
        spoil(tape)
        tapes.append(tape)
        return results, tape.replay

    monkeypatch.setattr(cuda_graph, "record", record)
    monkeypatch.setattr(cuda_graph, "can_record", lambda device: True)
    monkeypatch.setattr(cuda_graph, "FEWEST_STEPS", 3)
    return tapes


SETTING = {"epochs": 2, "batch_size": 25, "k": 2}


@pytest.mark.parametrize(
    ("model", "name"), [("short", "finetune"), *(("cnn", each) for each in ("retrain", "cf-k", "salun", "l1-sparse"))]
)
def test_replayed_training_equals_plain_training_and_costs_the_same(model, name, monkeypatch):
    plain = applied(benchmark_of(model), name, **SETTING)
    tapes = tape_steps(monkeypatch)
    replayed = applied(benchmark_of(model), name, **SETTING)
    assert same(replayed, plain) and replayed.meter.passes == plain.meter.passes
    assert tapes and all(tape.replays > 2 for tape in tapes)


def test_short_passes_and_other_losses_are_not_recorded(monkeypatch):
    benchmark_of("cnn").originals(2)
    tapes = tape_steps(monkeypatch)
    applied(benchmark_of("cnn"), "finetune", epochs=2, batch_size=1000)
    applied(benchmark_of("cnn"), "neggrad-plus", **SETTING)
    assert not tapes


def run_out_of_memory(tape):
    raise torch.OutOfMemoryError("no room")


def lose_the_batch_count(tape):
    tape.calls = [call for call in tape.calls if call[0] is not torch.ops.aten.add_.Tensor]


@pytest.mark.parametrize("spoil", [run_out_of_memory, lose_the_batch_count, lambda tape: tape.calls.pop(0)])
def test_a_recording_that_fails_or_differs_is_not_used(spoil, monkeypatch, caplog):
    plain = applied(benchmark_of("cnn"), "finetune", **SETTING)
    tape_steps(monkeypatch, spoil)
    replayed = applied(benchmark_of("cnn"), "finetune", **SETTING)
    assert same(replayed, plain) and replayed.meter.passes == plain.meter.passes
    assert "without a CUDA graph" in caplog.text


@pytest.mark.parametrize(("spoil", "passes"), [(lambda tape: None, True), (run_out_of_memory, False)])
def test_the_gpu_benchmark_tells_whether_graphs_were_used(spoil, passes, monkeypatch):
    tape_steps(monkeypatch, spoil)
    assert against_the_cpu(small(CPU, model="cnn")) is passes


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_cuda_graph_is_used_and_changes_nothing(precision, monkeypatch, caplog):
    benchmark = new_benchmark(cnn_task(), device=torch.device("cuda"), precision=precision)
    plain = applied(benchmark, "finetune", **SETTING)
    monkeypatch.setattr(cuda_graph, "FEWEST_STEPS", 3)
    assert same(applied(benchmark, "finetune", **SETTING), plain)
    assert "without a CUDA graph" not in caplog.text
