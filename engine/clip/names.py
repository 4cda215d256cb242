"""The words by which a user names CLIP's data sets and classes. Nothing here needs torch."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from engine.clip.options import DATASETS, RETAIN, TARGET, value_of
from engine.config.options import Value
from engine.config.source import is_source
from engine.errors import InputError, unknown

FREE = ("cifar10", "food101", "stl10", "tiny-imagenet")
"""Those that download."""
BY_HAND = ("imagenet", "objectnet")
CLASS_NAMES = {
    "cifar10": ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
    "stl10": ("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"),
}
_CLASSES_LISTED = 12


@dataclass(frozen=True)
class NamedDataSet:
    """A data set as the user names it."""

    name: str
    path: Path | None = None
    """None for a download."""

    def __str__(self) -> str:
        return self.name if self.path is None else f"{self.name}={self.path}"

    @classmethod
    def parse(cls, text: str) -> "NamedDataSet":
        known = {_letters(name): name for name in (*FREE, *BY_HAND)}
        text = text.strip()
        if name := known.get(_letters(text)) if re.fullmatch(r"[\w -]+", text) else None:
            if name in BY_HAND:
                raise InputError(f"{name} cannot be downloaded freely. Name your copy, as in {name}=FOLDER.")
            return cls(name)
        named = re.fullmatch(r"([\w-]+)\s*=\s*(.+)", text)
        name, place = named.groups() if named else ("", text)
        if is_source(place):
            raise InputError("CLIP reads images and class names from files, not from a function. Name a folder.")
        path = Path(os.path.expanduser(place))
        if not place or not os.path.exists(path):  # noqa: PTH110, since Path.exists raises on a long name.
            if not named and re.fullmatch(r"[\w -]*", text):
                raise unknown("data set", text[:200], known.values())
            raise InputError(f"There is no file or folder {str(path.absolute())[:200]}.")
        path = path.resolve()
        name = re.sub(r"[^\w-]+", "-", name or path.name.lstrip(".").partition(".")[0]).lower() or "data"
        return cls(known.get(_letters(name), name), path)


def named_list(text: str) -> list[NamedDataSet]:
    """In order of name, so that the order typed makes no other group."""
    parts = [] if text.strip().lower() == "none" else [part for part in text.split(",") if part.strip()]
    sets = sorted(dict.fromkeys(map(NamedDataSet.parse, parts)), key=lambda each: each.name)
    keys = [metric_key(each.name) for each in sets]
    for each in sets:
        if keys.count(metric_key(each.name)) > 1:
            raise InputError(f"Two data sets are called {each.name}. Tell them apart with NAME=PATH.")
    return sets


def data_sets(options: Mapping[str, Value]) -> tuple[NamedDataSet, list[NamedDataSet]]:
    """The target's and the others. The target's own joins these only where some of its classes are not retained."""
    target = NamedDataSet.parse(value_of(TARGET, options))
    others = [target if each == NamedDataSet(target.name) else each for each in named_list(value_of(DATASETS, options))]
    return target, [each for each in others if value_of(RETAIN, options) or each != target]


def metric_key(name: str) -> str:
    return f"acc_on_{name.replace('-', '_')}"


def class_words(text: str) -> list[str]:
    words = re.sub(r"^\s*class\s*:", "", text.lower()).split(",")
    return sorted({" ".join(word.split()) for word in words} - {""})


def chosen_classes(
    forget: Sequence[str], retain: Sequence[str], names: Sequence[str], folders: Sequence[str] = ()
) -> tuple[list[int], list[int]]:
    """The numbers of the forgotten and of the retained classes."""
    forgotten = _numbers(forget, names, folders)
    retained = _numbers(retain, names, folders) or set(range(len(names))) - forgotten
    if both := forgotten & retained:
        raise InputError(f"{names[min(both)]} cannot be both forgotten and retained.")
    if not retained:
        raise InputError("The forget set covers every class. Leave something to retain.")
    return sorted(forgotten), sorted(retained)


def _numbers(words: Sequence[str], names: Sequence[str], folders: Sequence[str]) -> set[int]:
    """A word is a class's name, its folder or its number."""
    numbers = set()
    for word in words:
        for spellings in (names, folders, [str(at) for at in range(len(names))]):
            if found := {at for at, each in enumerate(spellings) if _letters(each) == _letters(word)}:
                numbers |= found
                break
        else:
            raise _unknown_class(word, names)
    return numbers


def _unknown_class(word: str, names: Sequence[str]) -> InputError:
    lowered = list(dict.fromkeys(name.lower() for name in names))
    if word.isdigit():
        return InputError(f"There is no class {word[:20]}: the data has classes 0 to {len(names) - 1}.")
    if len(lowered) <= _CLASSES_LISTED:
        return unknown("class", word[:200], lowered)
    holding = [name for name in lowered if word in name.split()]
    nearest = list(dict.fromkeys(holding + get_close_matches(word, lowered, cutoff=0)))[:5]
    return InputError(f"Unknown class {word[:200]!r}. The nearest of {len(names):,} are: {', '.join(nearest)}.")


def _letters(name: str) -> str:
    return re.sub(r"[\s_,-]", "", name.lower())
