"""Forget sets: the words that name one, and the training examples that they stand for."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from engine.config.index_files import check_index, read_indices
from engine.errors import InputError

SYNTAX = "class:3, class:0,1,2, random:100, random:10%, random:100@2, hardest:50, noisy:2% or a file of indices"
_MOST_EXAMPLES = 2**31


@dataclass(frozen=True)
class ForgetSet:
    """A forget set as the user named it. `indices` finds its examples once the data is known."""

    kind: str
    """class, random, hardest, file, noisy (random, and marked with noise before training), set (one of EasyDUB's)
    or named (one that comes with the data)."""
    words: str
    """How a user would type it."""
    values: tuple[int, ...] = ()
    """The classes, the file's indices, or the published set's number."""
    count: int = 0
    draw: int = 1
    percent: float = 0.0
    """Stands for `count` while the data's size is not known."""

    @property
    def label(self) -> str:
        return Path(self.words).name if self.kind == "file" else self.words

    def indices(self, labels: NDArray[np.int64], mean_margins: Callable[[], NDArray[np.float32]]) -> list[int]:
        """Sorted positions in the training set. `mean_margins` gives each example's under the originals."""
        self.check(int(labels.max()) + 1, len(labels))
        count = self._count(len(labels))
        if self.kind == "class":
            chosen = np.flatnonzero(np.isin(labels, self.values))
        elif self.kind in ("random", "noisy"):
            # RandomState, unlike Generator, promises the same numbers in every NumPy release.
            chosen = np.random.RandomState([1, self.draw]).permutation(len(labels))[:count]
        elif self.kind == "hardest":
            chosen = np.argsort(mean_margins(), kind="stable")[:count]
        elif self.kind == "file":
            chosen = np.array(self.values)
        else:
            raise InputError(f"{self.words} is one of EasyDUB's published forget sets, for the easydub task alone.")
        _check_size(self.words, len(chosen), len(labels))
        return np.sort(chosen).tolist()

    def check(self, classes: int, train_size: int) -> None:
        if self.kind == "class":
            if self.values and self.values[-1] >= classes:
                raise InputError(f"There is no class {self.values[-1]}: this task has classes 0 to {classes - 1}.")
            _check_size(self.words, len(self.values), classes)
        elif self.kind == "file":
            for index in self.values:
                check_index(self.label, index, train_size)
            _check_size(self.label, len(self.values), train_size)
        elif self.kind != "set":
            _check_size(self.words, self._count(train_size), train_size)

    def _count(self, train_size: int) -> int:
        return self.count or round(self.percent * train_size / 100)


def parse_forget_set(text: str, classes: int, train_size: int) -> ForgetSet:
    """Sizes of 0 mean that only the data can tell. The set is then checked when its indices are asked for."""
    forget = _parse(text, train_size or _MOST_EXAMPLES)
    if not train_size:
        return forget
    forget.check(classes, train_size)
    return replace(forget, count=forget._count(train_size), percent=0.0)


def _parse(text: str, train_size: int) -> ForgetSet:
    words = re.sub(r"\s", "", text).lower()
    if match := re.fullmatch(r"class:(\d{1,9}(?:,\d{1,9})*)?,?", words):
        chosen = tuple(sorted({int(label) for label in (match[1] or "").split(",") if label}))
        return ForgetSet("class", "class:" + ",".join(map(str, chosen)), chosen)
    if match := re.fullmatch(r"set:(\d{1,9})", words):
        return ForgetSet("set", f"set:{int(match[1])}", (int(match[1]),))
    if match := re.fullmatch(r"(random|hardest|noisy):(?:(\d{1,12})|(\d{1,9}(?:\.\d+)?)%)(?:@(\d{1,9}))?", words):
        kind, number, percent, draw = match.groups()
        if draw and kind == "hardest":
            raise InputError(f"{words} has no other draws: remove the @{draw}.")
        return ForgetSet(kind, words.removesuffix("@1"), (), int(number or 0), int(draw or 1), float(percent or 0))
    path = Path(os.path.expanduser(text.strip()))
    if not os.path.isfile(path):  # noqa: PTH113, since Path.is_file raises on a long name.
        raise InputError(f"{text[:200]!r} is neither a forget set nor a file. Use {SYNTAX}.")
    return ForgetSet("file", str(path.resolve()), read_indices(path, train_size))


def _check_size(words: str, size: int, whole: int) -> None:
    if size == 0:
        raise InputError(f"The forget set {words} is empty. Choose at least one example.")
    if size >= whole:
        raise InputError(f"The forget set {words} covers all the training data. Leave something to retain.")
