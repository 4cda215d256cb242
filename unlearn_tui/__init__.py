"""Score, record and rank machine-unlearning results from Python. docs/python.md is the manual.

>>> import unlearn_tui as ut
>>> ut.log("my-benchmark", "ours", {"acc_forget": 1.5, "acc_val": 93.2}, config={"lr": 0.1})
>>> ut.table("my-benchmark")
"""

from unlearn_tui import _private_imports  # noqa: F401  (It must come first.)
from unlearn_tui._errors import JobError, UnlearnError
from unlearn_tui._jobs import run
from unlearn_tui._results import log, table
from unlearn_tui._scores import KlomScore, klom, margins

__all__ = ["JobError", "KlomScore", "UnlearnError", "klom", "log", "margins", "run", "table"]
