"""Decides from their paths whose margins some arrays hold, and for which split. The engine scores them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from store.errors import StoreError
from store.importing.options import Options, Question
from store.importing.readers.arrays import Array
from store.importing.vocabulary import names

SIDES = {"oracle": "retrained without the forget set", "unlearned": "after unlearning", "original": "before it"}
SPLITS = {"forget": "the forget set", "retain": "the retain set", "val": "held-out examples"}

_SIDE_WORDS = {word: side for side in SIDES for word in names.spellings(names.VOCABULARY["arrays"][side])}
_SPLIT_WORDS = {word: split for split in SPLITS for word in names.spellings(names.VOCABULARY["arrays"][split])}
_NOT_A_NAME = {*_SPLIT_WORDS, "margins", "margin", "unlearned"}


@dataclass
class MarginSet:
    """One ensemble's arrays of margins, by split. It becomes one result."""

    method: str
    role: str
    splits: dict[str, Array] = field(default_factory=dict)


def speaks_of_margins(path: Path) -> bool:
    """Within a folder, other arrays are passed over: most are weights."""
    return not {"margin", "margins", *_SIDE_WORDS}.isdisjoint(names.words(f"{path.parent.name} {path.stem}"))


def sort_arrays(arrays: list[Array], options: Options) -> list[MarginSet]:
    """The oracles come first."""
    folder = Path(os.path.commonpath([array.path.parent for array in arrays]))
    labels = {array: _label(array, folder) for array in arrays}
    said = {array: options.get("array", label, array.name, str(array.path)) for array, label in labels.items()}
    arrays = [array for array in arrays if said[array] != "ignore"]
    sides = {array: said[array] or _last_of(_SIDE_WORDS, labels[array]) for array in arrays}
    if "oracle" not in sides.values():
        sides = {a: side or ("oracle" if "retrain" in labels[a].lower() else None) for a, side in sides.items()}
    if len(arrays) < 2:
        raise StoreError("Margins are scored against the oracles'. Import both arrays together.")
    if "oracle" not in sides.values():
        first = next((array for array in arrays if not sides[array]), arrays[0])
        raise Question(
            f"No array's name says oracle. Whose margins are in {labels[first]}?", ("array", labels[first]), SIDES
        )

    ensembles = {"oracles": MarginSet("oracles", "retrain")}
    for array in arrays:
        label, side = labels[array], sides[array]
        split = options.get("split", label, array.name) or _last_of(_SPLIT_WORDS, label)
        if not (split := split or _SPLIT_WORDS.get(folder.name.lower())):
            raise Question(f"Which examples does {label} cover?", ("split", ""), SPLITS)
        method = {"oracle": "oracles", "original": "original"}.get(side or "") or _method(array, label, options)
        ensemble = ensembles.setdefault(method, MarginSet(method, "original" if side == "original" else "method"))
        if split in ensemble.splits:
            raise StoreError(f"{labels[ensemble.splits[split]]} and {label} both hold {method}'s {split} margins.")
        ensemble.splits[split] = array
    oracles, *others = ensembles.values()
    if not others:
        raise StoreError("These are the oracles' margins alone. Import them together with an unlearned ensemble's.")
    for ensemble in others:
        if ensemble.splits.keys() != oracles.splits.keys():
            ours, theirs = (", ".join(sorted(each.splits)) for each in (ensemble, oracles))
            raise StoreError(
                f"{ensemble.method} has margins for {ours}, and the oracles for {theirs}. They must match."
            )
    return [oracles, *others]


def _label(array: Array, folder: Path) -> str:
    return str(array.path.relative_to(folder).with_name(array.name.partition("/")[0]) / array.member)


def _last_of(meanings: dict[str, str], label: str) -> str | None:
    return next((meanings[word] for word in reversed(names.words(label)) if word in meanings), None)


def _method(array: Array, label: str, options: Options) -> str:
    """What the path says besides the split, as in ga_lr0.1_forget.npy."""
    parts = label.replace(array.path.suffix, "").replace("/", "_").split("_")
    return options.get("method") or "_".join(part for part in parts if part.lower() not in _NOT_A_NAME) or "unlearned"
