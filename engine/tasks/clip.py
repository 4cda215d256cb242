"""Pretrained CLIP (Radford et al., arXiv 2103.00020), as on the leaderboard of arXiv 2605.14309."""

from engine.clip.options import CLIP_MODEL, OPTIONS
from engine.clip.task import ClipTask
from engine.config.catalog import ModelInfo, TaskInfo

task = ClipTask(
    TaskInfo(
        "clip",
        "clip",
        "Pretrained CLIP, scored zero-shot on several data sets",
        classes=0,
        train_size=0,
        default_forget="class:airplane",
        models=(ModelInfo(str(CLIP_MODEL.default), "", ()),),
        options=OPTIONS,
        downloads=True,
        ensemble_size=1,
        headline="avg_score",
        has_oracles=False,
        takes_user_method=True,
        takes_hub_models=True,
    )
)
