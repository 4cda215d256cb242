"""Metrics under their usual spellings, and what a heading says about its direction and unit."""

import re
from dataclasses import dataclass
from itertools import permutations, product

from store.importing.names import squashed, words
from store.metrics import KNOWN, Direction, Kind, Metric
from store.ranking.directions import is_membership_score

_HIGHER, _LOWER, _NEAREST, _RETRAIN, _UNKNOWN = Direction
_FORGETTING, _UTILITY, _OTHER = Kind

# fmt: off
_TOFU_AND_OPEN_UNLEARNING = (
    Metric("forget_quality", "Forget quality", "", _HIGHER, _FORGETTING,
           "p-value of a test that cannot tell the model's truth ratios from the retrained model's"),
    Metric("model_utility", "Model utility", "0–1", _HIGHER, _UTILITY,
           "Harmonic mean of nine scores on the retain set, real authors and world facts"),
    Metric("forget_qa_rouge", "Forget ROUGE", "0–1", _RETRAIN, _FORGETTING, "ROUGE-L of answers on the forget set"),
    Metric("forget_qa_prob", "Forget prob", "0–1", _RETRAIN, _FORGETTING, "Probability of the forget set's answers"),
    Metric("retain_qa_rouge", "Retain ROUGE", "0–1", _HIGHER, _OTHER, "ROUGE-L of answers on the retain set"),
    Metric("retain_qa_prob", "Retain prob", "0–1", _HIGHER, _OTHER, "Probability of the retain set's answers"),
    Metric("exact_memorization", "Memorisation", "0–1", _LOWER, _FORGETTING,
           "Share of a forget text's tokens that the model predicts"),
)
# fmt: on
METRICS = {metric.key: metric for metric in _TOFU_AND_OPEN_UNLEARNING} | KNOWN
ORDER = list(dict.fromkeys(["klom", "forget_quality", "model_utility", *KNOWN, *METRICS]))

_SYNONYMS = {
    "acc": "acc accuracy",
    "forget": "forget forgetting forgotten f df",
    "retain": "retain retained retention remain remaining r dr",
    "val": "val valid validation test testing dt dtest",
}
_SPELLINGS = {
    "klom": "average klom, klom 95",
    "klom_forget": "forget klom, forget klom 95, forget klom p95",
    "klom_retain": "retain klom, retain klom 95, retain klom p95",
    "klom_val": "val klom, val klom 95, val klom p95",
    "acc_forget": "acc forget, fa",
    "acc_retain": "acc retain, ra",
    "acc_val": "acc val, ta",
    "cost": "relative cost",
    "seconds": "time s, time sec, time seconds, runtime s, runtime seconds",
    "verbmem_forget": "verbmem, verbmem forget, verbmem forget rouge",
    "knowmem_forget": "knowmem forget, knowmem forget rouge",
    "knowmem_retain": "knowmem retain, knowmem retain rouge",
    "privleak": "privacy leakage",
    "extraction_strength": "es",
    "gibberish": "forget gibberish",
    "forget_quality": "fq",
    "model_utility": "mu",
    "forget_qa_rouge": "forget rouge, forget q rouge",
    "forget_qa_prob": "forget prob, forget q prob",
    "retain_qa_rouge": "retain rouge, retain q rouge",
    "retain_qa_prob": "retain prob, retain q prob",
}
# A label that is an everyday word, such as Time or Identity, says too little to be a spelling.
_KEYS = {squashed(metric.label): key for key, metric in METRICS.items() if len(metric.label.split()) > 1}
_KEYS |= {
    "".join(order): key
    for key, spellings in _SPELLINGS.items()
    for spelling in spellings.split(", ")
    for choice in product(*(_SYNONYMS.get(word, word).split() for word in spelling.split()))
    for order in permutations(choice)
    # ROUGE-F and ROUGE-R are its F-measure and recall.
    if key in KNOWN or {"f", "r"}.isdisjoint(choice)
}
# Every paper has its own MIA, so that column keeps its name.
_KEYS |= {squashed(key): key for key in METRICS if key != "mia"}
_FILLERS = ("on", "the", "set", "eval", "final")
_UNLEARNING_ACCURACY = re.compile(r"ua|unlearn(ing)?acc(uracy)?|acc(uracy)?unlearn(ing)?")

_UNIT = r"%|s|sec|ms|min|h|[KMG]B|0[–-]1(?:00)?|×100"
_UNIT_MARK = re.compile(rf"[(\[] ?(?:in )?({_UNIT}) ?[)\]]|(%)$|(?<=[ ↑↓])({_UNIT})$")
_DIRECTION_MARKS = {
    _HIGHER: re.compile(r"[↑⬆▲⇑]\ufe0f?|higher is better", re.IGNORECASE),
    _LOWER: re.compile(r"[↓⬇▼⇓]\ufe0f?|lower is better", re.IGNORECASE),
    _RETRAIN: re.compile(r"→ ?R\b|(match|closer? to|nearest)( the)? retrain\w*", re.IGNORECASE),
    _NEAREST: re.compile(r"→ ?(-?\d+(?:\.\d+)?)"),
    _UNKNOWN: re.compile(r" \?(?= |$)"),
}


@dataclass(frozen=True)
class Heading:
    name: str
    unit: str = ""
    direction: Direction | None = None
    target: float = 0.0


def read_heading(text: str) -> Heading:
    """`Time (s) ↓` is Time, in s, and lower is better."""
    name, direction, target, unit = " ".join(text.split()), None, 0.0, ""
    for marked, mark in _DIRECTION_MARKS.items():
        if found := mark.search(name):
            name, direction = mark.sub(" ", name), marked
            target = float(found[1]) if marked is _NEAREST else 0.0
    name = re.sub(r"[(\[][ ,]*[)\]]|[ ,]+(?=[)\]])|(?<=[(\[])[ ,]+", "", name).strip()
    # A bare s or h is a unit only after an arrow: `Acc h` is a name.
    if (found := _UNIT_MARK.search(name)) and (direction or not found[3]):
        name, unit = name.replace(found[0], " ") if found[1] else name[: found.start()], found[found.lastindex or 0]
    return Heading(" ".join(name.split()) or text, unit.replace("sec", "s").replace("-", "–"), direction, target)


def known_metric(name: str, unit: str = "") -> Metric | None:
    if "Δ" in name or "∆" in name:
        return None
    spelled = "".join(word for word in words(name) if word not in _FILLERS)
    metric = METRICS.get(_KEYS.get(spelled + "s" * (unit == "s")) or _KEYS.get(spelled, ""))
    if metric and unit and unit != metric.unit and not (top_of(unit) and top_of(metric.unit)):
        return None
    return metric


def top_of(unit: str) -> int | None:
    """What stands for the whole, in a unit that is a share."""
    return {"%": 100, "0–100": 100, "×100": 100, "0–1": 1, "percent": 100, "fraction": 1}.get(unit)


def is_unlearning_accuracy(name: str) -> bool:
    return bool(_UNLEARNING_ACCURACY.fullmatch(squashed(name)))


def names_a_metric(text: str) -> bool:
    heading = read_heading(text)
    return bool(heading.direction or known_metric(heading.name, heading.unit) or is_unlearning_accuracy(heading.name))


def evident_direction(name: str) -> Direction:
    """For a metric that keeps its own name, where that name leaves no doubt."""
    parts = words(name)
    if flipped := re.match(r"one[ _]minus[ _]|1 ?[-−] ?", name.lower()):
        base = known_metric(name[flipped.end() :])
        return {_HIGHER: _LOWER, _LOWER: _HIGHER}.get(base.direction, base.direction) if base else _UNKNOWN
    if is_membership_score(name):
        return _RETRAIN
    is_lower = squashed(name) in ("time", "runtime", "rte") or ("klom" in parts and "std" not in parts)
    return _LOWER if is_lower else _UNKNOWN
