"""The ways in which people write a number in a cell: 94.1 ± 0.3, 94,1 %, 1.2×10^-5, 0.7 [0.6, 0.8], 1h 02m, a dash."""

import re

import numpy as np
import polars as pl

from store.importing.vocabulary.names import CELLS

SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}
MEGABYTES = {"KB": 1 / 1024, "MB": 1, "GB": 1024}
_UNIT_SPELLINGS = {
    "%": "%",
    "pp": r"pp|p\.p\.|pts?|points?",
    "×": "[x×]",
    "ms": "ms",
    "s": "s|secs?|seconds?",
    "min": "m|mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
    "KB": "ki?b",
    "MB": "mi?b",
    "GB": "gi?b",
}
# A capital M is millions, so it is no unit here.
_UNIT = rf"(?!(?-i:M)\b)(?:{'|'.join(_UNIT_SPELLINGS.values())})(?![a-z])"
_DIGITS = r"(?:\d{1,3}(?:[ '’.,]\d{3})+(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?"
_INTERVAL = (
    rf"[(\[](?:95% ?)?(?:CI:? ?)?(?P<low>[-+]?{_DIGITS})%?(?:[,;] ?| ?[–-] ?| to )(?P<high>[-+]?{_DIGITS})%?[)\]]"
)
_FIGURE = re.compile(
    rf"[~≈]? ?(?P<value>[-+]?{_DIGITS}) ?(?P<unit>{_UNIT})?"
    rf"(?: ?_?\(? ?± ?(?P<deviation>{_DIGITS}) ?(?P<late_unit>{_UNIT})?\)?)?"
    rf"(?: ?{_INTERVAL}| ?(?P<aside>_?\([^()]*\)))?[ ^*†‡↑↓✓✔✅❌⭐★⚠\ufe0f]*",
    re.IGNORECASE,
)
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+),? ?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
LONGEST_NUMBER = 120
_NO_VALUE = {*CELLS["absent"], *CELLS["no_value"]}
_SAMPLED_CELLS = 100


def match_figure(text: str) -> re.Match[str] | None:
    """Its groups are value, unit, deviation, late_unit, low and high for an interval, and aside for other brackets."""
    return _FIGURE.fullmatch(tidied(text)) if len(text) <= LONGEST_NUMBER else None


def unit_of(spelling: str) -> str:
    """The usual spelling of a unit in a cell; empty for anything else."""
    return next((unit for unit, pattern in _UNIT_SPELLINGS.items() if re.fullmatch(pattern, spelling.lower())), "")


def duration_seconds(text: str) -> float | None:
    """For a time in several units, such as `1h 02m` or `1:02:00`."""
    if len(text) > LONGEST_NUMBER:
        return None
    if clock := _CLOCK.fullmatch(text):
        parts = list(zip(clock.groups("0"), ("d", "h", "min", "s"), strict=True))
    else:
        parts = [(number, unit_of(unit)) for number, unit in _DURATION_PART.findall(text)]
        if len(parts) < 2 or _DURATION_PART.sub("", text) or any(unit not in SECONDS for _, unit in parts):
            return None
    return sum(float(number) * SECONDS[unit] for number, unit in parts)


def is_figure(text: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(text[: LONGEST_NUMBER + 1]) or match_figure(text) or duration_seconds(text))


def is_no_value(text: str) -> bool:
    return text.strip("*_").lower() in _NO_VALUE


def sample_of(cells: pl.Series) -> list[str]:
    """Up to a hundred of the cells that hold anything, evenly spread."""
    filled = cells.drop_nulls() if cells.has_nulls() else cells
    step = len(filled) // _SAMPLED_CELLS + 1
    sampled = filled.gather(np.arange(0, len(filled), step)) if step > 1 else filled
    return [text for text in sampled.to_list() if not is_no_value(text)]


def share_of_numbers(cells: pl.Series) -> float | None:
    """Among a sample of the cells that hold anything; None where none does."""
    sample = sample_of(cells)
    return sum(map(is_figure, sample)) / len(sample) if sample else None


def tidied(text: str) -> str:
    """With one spelling of minus, plus-or-minus and powers of ten, and without emphasis."""
    text = re.sub(r"^[−–]|(?<=[e^(\[ ])−", "-", " ".join(text.strip("*_$").split()))
    text = re.sub(r"^10\^(?=-)", "1e", text)
    return re.sub(r" ?[×x·⋅] ?10\^\(?([-+]?\d+)\)?", r"e\1", re.sub(r"\+/?-|\\pm", "±", text))
