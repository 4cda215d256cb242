"""The task of the CLIP family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from engine.clip.benchmark import ClipBenchmark
from engine.clip.network import latest_commits, untrained_clip
from engine.clip.options import CLIP_MODEL, value_of
from engine.clip.rules import RULES
from engine.clip.scorer import ClipScorer
from engine.clip.user_method import ClipUserMethod
from engine.config.request import Request
from engine.config.task_options import ORIGINAL
from engine.downloads import Downloader
from engine.family.checkpoints import Checkpoints
from engine.family.task import Resources, Task
from engine.user_code.importer import SnapshotImporter


@dataclass(frozen=True)
class ClipTask(Task):
    """Opens a pretrained CLIP with the data sets that a request names."""

    def open(self, request: Request, resources: Resources, data: Downloader | None = None) -> ClipBenchmark:
        return ClipBenchmark(request, data or resources.downloader, resources.device)

    def scorer(self, benchmark: ClipBenchmark, request: Request, extras: Sequence[str]) -> ClipScorer:
        return ClipScorer(benchmark, extras=extras)

    def user_function(self, request: Request, importer: SnapshotImporter) -> Callable[..., None]:
        return ClipUserMethod(request, importer)

    def check_checkpoints(self, request: Request, resources: Resources) -> None:
        clip, _ = untrained_clip(value_of(CLIP_MODEL, request.task_options))
        for words in filter(None, [value_of(ORIGINAL, request.task_options), *request.unlearned.values()]):
            Checkpoints.of_files(RULES.checkpoints(words), clip, resources.downloader.cache)

    def pinned(self, request: Request) -> Request:
        if ORIGINAL.name in request.task_options:  # No weights come from the hub.
            return request
        latest = latest_commits(value_of(CLIP_MODEL, request.task_options))
        return replace(request, revisions=latest | request.revisions)
