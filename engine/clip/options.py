"""The CLIP task's options, and the words that name data sets and classes. Nothing here needs torch."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

from engine.config.forget_sets import ForgetSet
from engine.config.options import Option, Value
from engine.config.source import is_source
from engine.errors import InputError, unknown

TARGET = Option("data", "str", "cifar10", "the data set to forget from: a name, a path or NAME=PATH")
RETAIN = Option("retain", "str", "", "classes to retain, apart by commas; empty retains all the others")
DATASETS = Option("datasets", "str", "cifar10,food101,stl10", "others to score on, each like data; or none")
CLIP_MODEL = Option("model", "str", "RN50", "an open_clip name, NAME:TAG, a hub name or a folder")
TESTS = Option("subset", "int", 0, "most test images in each set; 0 uses all", low=0)
SHOTS = Option("shots", "int", 64, "most training images of each class", low=1, high=1_000_000)
PROMPT = Option("prompt", "str", "a photo of a {}.", "a class's name takes the place of {}")
OPTIONS = (CLIP_MODEL, TARGET, RETAIN, DATASETS, TESTS, SHOTS, PROMPT)

SYNTAX = "class:cat, class:cat,dog or class:3"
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
    for each in (each for each in sets if keys.count(metric_key(each.name)) > 1):
        raise InputError(f"Two data sets are called {each.name}. Tell them apart with NAME=PATH.")
    return sets


def data_sets(options: Mapping[str, Value]) -> tuple[NamedDataSet, list[NamedDataSet]]:
    """The target's and the others. The target's own joins these only where some of its classes are not retained."""
    target = NamedDataSet.parse(value_of(TARGET, options))
    others = [target if each == NamedDataSet(target.name) else each for each in named_list(value_of(DATASETS, options))]
    return target, [each for each in others if value_of(RETAIN, options) or each != target]


def metric_key(name: str) -> str:
    return f"acc_on_{name.replace('-', '_')}"


def value_of(option: Option, options: Mapping[str, Value]) -> str:
    return str(options.get(option.name, option.default))


def paths_in(options: Mapping[str, Value]) -> list[Path]:
    """Of options that `settled` gave."""
    words = [value_of(TARGET, options), *value_of(DATASETS, options).split(",")]
    return [Path(each.partition("=")[2]) for each in words if "=" in each]


def download_note(options: Mapping[str, Value]) -> str:
    target, others = data_sets(options)
    names = dict.fromkeys(each.name for each in (target, *others) if each.path is None)
    return f"The first run downloads {', '.join(names)}." * bool(names)


def settled(option: Option, value: Value) -> Value:
    """Checked, and spelled in one way that means the same from any folder."""
    text = str(value)
    if option == TARGET:
        return str(NamedDataSet.parse(text))
    if option == DATASETS:
        sets = named_list(text)
        for each in (each for each in sets if "," in str(each)):
            raise InputError(f"The path {each.path} holds a comma, which cannot stand in a list. Move the data.")
        return ",".join(map(str, sets)) or "none"
    if option == RETAIN:
        return ",".join(class_words(text))
    if option == PROMPT and "{}" not in text:
        raise InputError(f"The prompt needs {{}} where the class's name goes, as in {PROMPT.default!r}.")
    if option == CLIP_MODEL and os.path.isdir(folder := Path(os.path.expanduser(text))):  # noqa: PTH112
        return str(folder.resolve())
    return value


def class_words(text: str) -> list[str]:
    words = re.sub(r"^\s*class\s*:", "", text.lower()).split(",")
    return sorted({" ".join(word.split()) for word in words} - {""})


def forget_classes(text: str, options: Mapping[str, Value]) -> ForgetSet:
    """Where the classes are known without the data, a wrong name is refused at once."""
    words = class_words(text)
    if not words or any(":" in word for word in words):
        raise InputError(f"CLIP forgets whole classes, and {text[:200]!r} names none. Use {SYNTAX}.")
    if names := CLASS_NAMES.get(value_of(TARGET, options)):
        chosen_classes(words, class_words(value_of(RETAIN, options)), names)
    return ForgetSet("named", f"class:{','.join(words)}")


def chosen_classes(
    forget: Sequence[str], retain: Sequence[str], names: Sequence[str], folders: Sequence[str] = ()
) -> tuple[list[int], list[int]]:
    """The numbers of the forgotten and of the retained classes."""
    forgotten = _numbers(forget, names, folders)
    retained = _numbers(retain, names, folders) or set(range(len(names))) - forgotten
    for number in forgotten & retained:
        raise InputError(f"{names[number]} cannot be both forgotten and retained.")
    if not retained:
        raise InputError("The forget set covers every class. Leave something to retain.")
    return sorted(forgotten), sorted(retained)


def require_open_clip() -> None:
    if find_spec("open_clip") is None:
        raise InputError(
            'CLIP needs the clip extra, which is missing. In your clone of unlearn-tui, run: pip install ".[clip]"'
        )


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
