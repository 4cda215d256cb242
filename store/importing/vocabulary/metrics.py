"""Looks up metrics in the vocabulary, and reads what a heading says about its direction and unit."""

import re
from dataclasses import dataclass
from itertools import permutations, product

from store.importing.vocabulary.names import VOCABULARY, WORDS, has_word, spellings, squashed, words
from store.metrics import KNOWN, Direction, Kind, Metric

OPPOSITE = {Direction.HIGHER: Direction.LOWER, Direction.LOWER: Direction.HIGHER}

METRICS = {
    key: Metric(
        key,
        entry["label"],
        entry.get("unit", ""),
        Direction(entry["direction"]),
        Kind(entry.get("kind", "other")),
        entry["about"],
    )
    for key, entry in VOCABULARY["metrics"].items()
    if "label" in entry
} | KNOWN
"""Every metric that an import recognises, by its key."""


def _keys_by_spelling() -> dict[str, str]:
    synonyms = {word: spellings(text) for word, text in VOCABULARY["synonyms"].items()}
    # A label that is an everyday word, such as Time or Identity, says too little to be a spelling.
    keys = {squashed(metric.label): key for key, metric in METRICS.items() if len(metric.label.split()) > 1}
    for key, entry in VOCABULARY["metrics"].items():
        for spelling in spellings(entry.get("spellings", "")):
            for choice in product(*(synonyms.get(word, [word]) for word in spelling.split())):
                # ROUGE-F and ROUGE-R are its F-measure and recall.
                if key in KNOWN or {"f", "r"}.isdisjoint(choice):
                    keys |= dict.fromkeys(map("".join, permutations(choice)), key)
    # Every paper has its own MIA, so that column keeps its name.
    return keys | {squashed(key): key for key in METRICS if key != "mia"}


_KEYS = _keys_by_spelling()
_UNLEARNING_ACCURACY = re.compile(r"ua|unlearn(ing)?acc(uracy)?|acc(uracy)?unlearn(ing)?")
UNIT = r"%|s|sec|ms|min|h|[KMG]B|0[–-]1(?:00)?|×100|×"
_UNIT_MARK = re.compile(rf"[(\[] ?(?:in )?({UNIT}) ?[)\]]|(%)$|(?<=[ ↑↓])({UNIT})$")
_DIRECTION_MARKS = {
    Direction.HIGHER: re.compile(r"[↑⬆▲⇑]\ufe0f?|higher is better", re.IGNORECASE),
    Direction.LOWER: re.compile(r"[↓⬇▼⇓]\ufe0f?|lower is better", re.IGNORECASE),
    Direction.RETRAIN: re.compile(r"→ ?R\b|(match|closer? to|nearest)( the)? retrain\w*", re.IGNORECASE),
    Direction.NEAREST: re.compile(r"→ ?(-?\d+(?:\.\d+)?)"),
    Direction.UNKNOWN: re.compile(r" \?(?= |$)"),
}


@dataclass(frozen=True)
class Heading:
    """A column's heading, taken apart."""

    name: str
    unit: str = ""
    direction: Direction | None = None
    target: float = 0.0


@dataclass(frozen=True)
class MetricFamily:
    """What the words of a name show about a metric that keeps that name."""

    direction: Direction = Direction.UNKNOWN
    kind: Kind = Kind.OTHER
    is_expense: bool = False
    """It is a time or another cost, which says nothing about forgetting."""
    position: int = len(VOCABULARY["families"])
    """In the vocabulary."""


_FAMILIES = [
    (
        [frozenset(spellings(text)) for text in entry["words"]],
        MetricFamily(
            Direction(entry["direction"]), Kind(entry.get("kind", "other")), entry.get("is_expense", False), position
        ),
    )
    for position, entry in enumerate(VOCABULARY["families"])
]


def read_heading(text: str) -> Heading:
    """`Time (s) ↓` is Time, in s, and lower is better."""
    name, direction, target, unit = " ".join(text.split()), None, 0.0, ""
    for marked, mark in _DIRECTION_MARKS.items():
        if found := mark.search(name):
            name, direction = mark.sub(" ", name), marked
            target = float(found[1]) if marked is Direction.NEAREST else 0.0
    name = re.sub(r"[(\[][ ,]*[)\]]|[ ,]+(?=[)\]])|(?<=[(\[])[ ,]+", "", name).strip()
    # A bare s or h is a unit only after an arrow: `Acc h` is a name.
    if (found := _UNIT_MARK.search(name)) and (direction or not found[3]):
        unit = found[1] or found[2] or found[3]
        name = f"{name[: found.start()]} {name[found.end() :]}"
    return Heading(" ".join(name.split()) or text, unit.replace("sec", "s").replace("-", "–"), direction, target)


def known_metric(name: str, unit: str = "") -> Metric | None:
    spelled = "".join(word for word in words(name) if word not in WORDS["filler"])
    if unit == "s" and f"{spelled}s" in _KEYS:
        spelled += "s"
    metric = METRICS.get(_KEYS.get(spelled, ""))
    if metric and unit and unit != metric.unit and not (whole_of(unit) and whole_of(metric.unit)):
        return None
    return metric


def family_of(name: str) -> MetricFamily:
    if complement := re.match(r"one[ _]minus[ _]|1(00)? ?[-−] ?", name.lower()):
        rest = name[complement.end() :]
        direction = (known_metric(rest) or family_of(rest)).direction
        return MetricFamily(OPPOSITE.get(direction, direction))
    for word_lists, family in _FAMILIES:
        if not any(listed.isdisjoint(words(name)) for listed in word_lists):
            return family
    return MetricFamily()


def whole_of(unit: str) -> int | None:
    """The number that stands for the whole, in a unit that is a share."""
    return {"%": 100, "0–100": 100, "×100": 100, "0–1": 1, "percent": 100, "fraction": 1}.get(unit)


def is_unlearning_accuracy(name: str) -> bool:
    return bool(_UNLEARNING_ACCURACY.fullmatch(squashed(name)))


def names_a_metric(text: str) -> bool:
    """Whether a heading is surely a metric's: it is a known one, or has an arrow."""
    heading = read_heading(text)
    return bool(heading.direction or known_metric(heading.name, heading.unit) or is_unlearning_accuracy(heading.name))


def sounds_measured(text: str) -> bool:
    """Whether a heading is a metric's, or has the words of one."""
    return names_a_metric(text) or has_word(text, "measured") or family_of(text).direction is not Direction.UNKNOWN


def is_expense(metric: Metric) -> bool:
    return family_of(metric.key).is_expense
