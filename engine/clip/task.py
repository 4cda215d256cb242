"""How a request opens the CLIP task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from engine.clip.asked import CLIP_MODEL, value_of
from engine.clip.bench import ClipBench
from engine.clip.network import latest_commits
from engine.clip.scorer import ClipScorer
from engine.downloads import Depot
from engine.family import FamilyTask
from engine.request import Request


@dataclass(frozen=True)
class ClipTask(FamilyTask):
    def pinned(self, request: Request) -> Request:
        return replace(
            request, revisions=latest_commits(value_of(CLIP_MODEL, request.task_options)) | request.revisions
        )

    def open(self, request: Request, depot: Depot, device: torch.device) -> ClipBench:
        return ClipBench(request, depot, device)

    def scorer(self, bench: ClipBench, request: Request, extras: Sequence[str]) -> ClipScorer:
        return ClipScorer(bench)

    def group(self, bench: ClipBench) -> str:
        return bench.group
