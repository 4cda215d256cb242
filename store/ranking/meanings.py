"""What a metric's name says about how it is ranked. It needs no rows, and so no polars."""

import re
from dataclasses import replace

from store.metrics import KNOWN, Direction, Kind, Metric

_BY_ABOUT = {metric.about: metric for metric in KNOWN.values()}
_MEMBERSHIP = r"\b(mia|membership|u?lira)\b"
_ATTACK = rf"{_MEMBERSHIP}|\b(attack|attacker|adversary|min ?k|zlib|grad ?norm)\b"
_AUC = r"\b(auc|auroc)\b"
_ACCURACY = r"\b(acc|accuracy)\b"
_EFFICACY = r"\befficacy\b"
_OPEN_UNLEARNING_AUC = r"^mia (loss|zlib|min ?k( plus plus)?|grad ?norm|reference)$"
_DERIVED = r"\b(gap|diff|difference|delta|δ|std|sd|error|err)\b|∆"
_TRUTH_RATIO = r"\btruth\b"
_LOSS = r"\b(loss|error|err|ppl|perplexity)\b"
_FORGET = r"forg|\bd?ft?\b"
_COMPLEMENT = r"^(one minus|1|100) "


def counts_forgotten_classes(metric: Metric) -> bool:
    """Val acc does, so where a class is forgotten the untouched model scores higher than retraining."""
    return _known_as(metric) is KNOWN["acc_val"]


def is_membership_score(name: str) -> bool:
    """Whether the name is plainly that of a membership attack's AUC, accuracy or efficacy."""
    words = _words(name)
    is_score = _says(words, _MEMBERSHIP) and _says(words, f"{_ACCURACY}|{_EFFICACY}")
    return _is_attack_auc(words) or (is_score and not _says(words, _DERIVED))


def understood(metric: Metric) -> Metric:
    """An imported attack measures forgetting, and an AUC of 0 is not its best, whatever the source states."""
    words = _words(metric.key)
    if _known_as(metric) or metric.kind is Kind.UTILITY:
        return metric
    if _says(words, _ATTACK) or (metric.direction is Direction.RETRAIN and "forget" in words):
        metric = replace(metric, kind=Kind.FORGETTING)
    if _is_attack_auc(words) and metric.direction == metric.stated == Direction.LOWER and not metric.is_chosen:
        metric = replace(metric, direction=Direction.RETRAIN)
    return metric


def in_any_group(metric: Metric) -> Metric:
    """For a metric that is in no board yet: its caveat says where another direction will be used."""
    metric = understood(metric)
    if metric.direction is Direction.RETRAIN:
        direction, target = without_retrain(metric)
        other = (
            "nearest chance is best" if target is None else replace(metric, direction=direction, target=target).better
        )
        return replace(metric, caveat=f"with no retrain row, {other}")
    if may_follow_retrain(metric):
        return replace(metric, caveat="nearest retrain where a class is forgotten")
    return metric


def may_follow_retrain(metric: Metric) -> bool:
    return counts_forgotten_classes(metric) and metric.direction is Direction.HIGHER and not metric.is_chosen


def without_retrain(metric: Metric) -> tuple[Direction, float | None]:
    """The direction and target for a group with no retrain row. A target of None is chance, on the group's scale."""
    known, words = _known_as(metric), _words(metric.key)
    if known and known.direction is not Direction.RETRAIN:
        return known.direction, known.target
    if known:
        return Direction.HIGHER if known.key == "mia" else Direction.LOWER, 0.0
    if metric.kind is Kind.UTILITY or _says(words, _EFFICACY):
        return Direction.HIGHER, 0.0
    if _says(words, _TRUTH_RATIO) or (_says(words, _LOSS) and _says(words, _FORGET) and not _says(words, _MEMBERSHIP)):
        return Direction.LOWER if _says(words, _COMPLEMENT) else Direction.HIGHER, 0.0
    if _says(words, _DERIVED):
        return Direction.LOWER, 0.0
    if _is_attack_auc(words) or words in ("auc", "auroc") or (_says(words, _ATTACK) and _says(words, _ACCURACY)):
        return Direction.NEAREST, None
    if words == "ua" or _says(words, _MEMBERSHIP):
        # Papers define these in opposite ways.
        return Direction.UNKNOWN, 0.0
    is_kept = _says(words, rf"{_ACCURACY}|{_AUC}|\b(utility|rouge|prob)\b") and not _says(words, _FORGET)
    return Direction.HIGHER if is_kept != _says(words, _COMPLEMENT) else Direction.LOWER, 0.0


def _known_as(metric: Metric) -> Metric | None:
    """A second column of one metric has its own key and the same description. An imported `mia` may be any MIA."""
    return _BY_ABOUT.get(metric.about) or (None if metric.key == "mia" else KNOWN.get(metric.key))


def _is_attack_auc(words: str) -> bool:
    is_auc = _says(words, _OPEN_UNLEARNING_AUC) or (_says(words, _ATTACK) and _says(words, _AUC))
    return is_auc and not _says(words, _DERIVED)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|∆", re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=Δ)", " ", name).lower()))


def _says(words: str, pattern: str) -> bool:
    return re.search(pattern, words) is not None
