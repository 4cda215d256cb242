"""How a request opens the CLIP task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from engine.clip.benchmark import ClipBenchmark
from engine.clip.network import latest_commits
from engine.clip.options import CLIP_MODEL, value_of
from engine.clip.scorer import ClipScorer
from engine.config.request import Request
from engine.downloads import Downloader
from engine.family.task import FamilyTask


@dataclass(frozen=True)
class ClipTask(FamilyTask):
    def pinned(self, request: Request) -> Request:
        return replace(
            request, revisions=latest_commits(value_of(CLIP_MODEL, request.task_options)) | request.revisions
        )

    def open(self, request: Request, downloader: Downloader, device: torch.device) -> ClipBenchmark:
        return ClipBenchmark(request, downloader, device)

    def scorer(self, benchmark: ClipBenchmark, request: Request, extras: Sequence[str]) -> ClipScorer:
        return ClipScorer(benchmark)

    def group(self, benchmark: ClipBenchmark) -> str:
        return benchmark.group
