"""MUSE's BBC news articles (Shi et al., arXiv 2407.06460)."""

from engine.language.task import muse_task

task = muse_task("News", "MUSE's news articles, with its 7B checkpoints")
