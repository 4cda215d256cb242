"""How a request opens the CLIP task."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from engine.clip.bench import ClipBench
from engine.clip.scorer import ClipScorer
from engine.downloads import Depot
from engine.family import FamilyTask
from engine.request import Request


@dataclass(frozen=True)
class ClipTask(FamilyTask):
    def open(self, request: Request, depot: Depot, device: torch.device) -> ClipBench:
        return ClipBench(request, depot, device)

    def scorer(self, bench: ClipBench, request: Request, extras: Sequence[str]) -> ClipScorer:
        return ClipScorer(bench)

    def group(self, bench: ClipBench) -> str:
        return bench.group
