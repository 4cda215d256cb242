"""Replays a training step as a CUDA graph, which spares the host a launch for each kernel."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from engine.ensemble.data import Batch
from engine.ensemble.models import Ensemble

Step = Callable[[Batch], list[Tensor]]
Work = Callable[[], list[Tensor]]

FEWEST_STEPS = 200
"""A shorter pass would not repay the recording."""

log = logging.getLogger(__name__)


def can_record(device: torch.device) -> bool:
    return device.type == "cuda"


def record(work: Work, device: torch.device) -> tuple[list[Tensor], Callable[[], None]]:
    """The tensors that each replay writes the work's results to, and the replay."""
    graph, stream, current = torch.cuda.CUDAGraph(), _side_stream(device), torch.cuda.current_stream(device)
    stream.wait_stream(current)
    try:
        with torch.cuda.stream(stream):
            work()  # Libraries set a stream up on its first use, which cannot be recorded.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                results = work()
    finally:
        current.wait_stream(stream)
    return results, graph.replay


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class GraphedStep:
    """Stands for a step that depends on the models and its batch alone, and changes only batch-norm statistics.

    Each size of batch has its own recording, which is used only if it gives the plain step's results bit for bit.
    """

    def __init__(self, step: Step, models: Ensemble) -> None:
        self._step, self._models = step, models
        self._by_size: dict[torch.Size, Step] = {}

    def __call__(self, batch: Batch) -> list[Tensor]:
        if batch.labels.shape not in self._by_size:
            self._by_size[batch.labels.shape] = self._checked_recording(batch)
        return self._by_size[batch.labels.shape](batch)

    def _checked_recording(self, batch: Batch) -> Step:
        models, passes = self._models, self._models.meter.passes
        statistics = [weight for weight in models.weights.values() if not weight.requires_grad]
        before = [each.clone() for each in statistics]

        def undo() -> None:
            models.meter.passes = passes
            for each, kept in zip(statistics, before, strict=True):
                each.copy_(kept)

        expected = [each.clone() for each in (*self._step(batch), *statistics)]
        cost = models.meter.passes - passes
        blank = Batch(*(torch.zeros_like(each) for each in (batch.inputs, batch.labels, batch.positions)))
        try:
            recording = _Recording(models, blank, *record(lambda: self._step(blank), models.device), cost)
            undo()
            if all(map(torch.equal, (*recording(batch), *statistics), expected)):
                return recording
            log.warning("Training without a CUDA graph, which did not reproduce the plain step")
        except RuntimeError as error:  # A graph needs memory of its own, for one.
            log.warning("Training without a CUDA graph: %s", error)
        finally:
            undo()
        return self._step


@dataclass(frozen=True)
class _Recording:
    models: Ensemble
    batch: Batch
    results: list[Tensor]
    replay: Callable[[], None]
    passes: int

    def __call__(self, batch: Batch) -> list[Tensor]:
        """The next call overwrites the results."""
        for name, kept in vars(self.batch).items():
            kept.copy_(getattr(batch, name))
        self.replay()
        self.models.meter.passes += self.passes
        return self.results
