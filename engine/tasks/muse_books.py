"""MUSE's Harry Potter books (Shi et al., arXiv 2407.06460)."""

from engine.language.task import muse_task

task = muse_task("Books", "MUSE's books, with its 7B checkpoints")
