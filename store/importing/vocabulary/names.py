"""Looks up the names of columns and methods in the vocabulary."""

import re
import tomllib
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

VOCABULARY = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text("utf-8"))


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """In lower case, and alike for `Batch size`, `batch_size` and `batchSize`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=Δ)", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W_]+|[#∆]", spaced.lower()))


def squashed(name: str) -> str:
    return "".join(words(name))


def spellings(text: str) -> list[str]:
    """The items of one entry in the vocabulary."""
    return [spelling.strip() for spelling in text.split(",") if spelling.strip()]


COLUMNS = {kind: list(map(squashed, spellings(text))) for kind, text in VOCABULARY["columns"].items()}
WORDS = {kind: frozenset(spellings(text)) for kind, text in VOCABULARY["words"].items()}
CELLS = {kind: spellings(text) for kind, text in VOCABULARY["cells"].items()}
ROLE_NAMES = {kind: spellings(text) for kind, text in VOCABULARY["roles"].items()}
_MARKUP = re.compile(r"\x1b\[[\d;]*m|</?\w+>|&\w+;")
_REMARK = re.compile(r"[(\[{（［【〔「].*?[)\]}）］】〕」]")
_PREFIX = re.compile(r"(\w+)[./](?:mlflow\.)?(?=.)")


def is_column(name: str, *kinds: str) -> bool:
    """Whether the vocabulary lists a name under any of these kinds of column."""
    return any(squashed(name) in COLUMNS[kind] for kind in kinds)


def has_word(name: str, kind: str) -> bool:
    """A number after a word, as in `beta2` or `rouge1`, is ignored."""
    return any(word in WORDS[kind] or word.rstrip("0123456789") in WORDS[kind] for word in words(name))


def split_prefix(column: str) -> tuple[str, str]:
    """`params.lr` is ("config", "lr"), and `metrics/acc` is ("results", "acc"). Other names have an empty kind."""
    if found := _PREFIX.match(column):
        for kind in ("config", "results"):
            if is_column(found[1], kind):
                return kind, column[found.end() :]
        if found[1] == "tags":
            return "", column[found.end() :]
    return "", column


def bare_name(column: str) -> str:
    return split_prefix(column)[1]


def is_setting(name: str) -> bool:
    """Whether the name alone shows a setting: `epochs` and `kl_weight` do, and `epoch loss` does not."""
    if has_word(name, "measured"):
        return words(name)[-1] in WORDS["weight"]
    return has_word(name, "setting")


def may_be_setting(name: str) -> bool:
    return is_setting(name) or (has_word(name, "maybe_setting") and not has_word(name, "measured"))


def is_comparison(name: str, methods: Collection[str]) -> bool:
    """`Gain`, `Δ vs GA` and `Diff (GA − FT)` compare methods. `GradDiff` is one."""
    if not has_word(name, "change"):
        return False
    others = {squashed(each) for each in methods}
    return has_word(name, "versus") or set(words(name)) <= WORDS["change"] | WORDS["amount"] | others


def _phrase(name: str) -> str:
    """A method's words, without its numbers, or the colour codes and HTML that a copied name may bring."""
    return " ".join(re.findall(r"[^\W\d_]+", " ".join(words(_MARKUP.sub(" ", name)))))


def _phrases(*kinds: str) -> re.Pattern[str]:
    longest_first = sorted((each for kind in kinds for each in ROLE_NAMES[kind]), key=len, reverse=True)
    return re.compile(rf"\b({'|'.join(longest_first)})\b")


_OF_ROLE = {role: _phrases(role) for role in ("original", "retrain")}
_QUALIFIER, _METHOD = _phrases("qualifier"), _phrases("method")


def reference_role(method: str) -> str | None:
    """The role that a name surely has: retrain for `Gold (retrain)`, and none for `Retrain-free`."""
    if _METHOD.search(_phrase(method)):
        return None
    for phrase in (_phrase(method), _phrase(_REMARK.sub(" ", method))):
        for role, pattern in _OF_ROLE.items():
            if pattern.search(phrase) and not _QUALIFIER.sub("", pattern.sub("", phrase)).strip():
                return role
    return None


def is_named(method: str, kind: str) -> bool:
    """Whether a method's whole name is listed under this kind of role, with or without the word `model`."""
    phrase = _phrase(_REMARK.sub(" ", method))
    return phrase in ROLE_NAMES[kind] or phrase.removesuffix("model").strip() in ROLE_NAMES[kind]


def possible_roles(method: str, present: Collection[str] = ()) -> list[str]:
    """The references that a name may stand for, where it is not surely one.

    A vague name such as Baseline does not stand for a reference that is `present` under another name.
    """
    if method.lower() in CELLS["absent"]:
        # A dash for a method's name often stands for no unlearning.
        return [] if "original" in present else ["original"]
    phrase = _phrase(method)
    hints = set() if _METHOD.search(phrase) else set(phrase.split())
    hinted = [role for role in _OF_ROLE if hints.intersection(ROLE_NAMES[f"hint_of_{role}"])]
    return hinted or [role for role in _OF_ROLE if role not in present and is_named(method, f"maybe_{role}")]


def is_method(name: str) -> bool:
    """Whether it is the name of a well-known method or of a reference."""
    return squashed(name) in ROLE_NAMES["method"] or reference_role(name) is not None
