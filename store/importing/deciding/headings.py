"""The metric that a heading stands for, and which comes first. A logged result is decided by these rules too."""

from dataclasses import replace

from store.importing.vocabulary.metrics import METRICS, Heading, family_of, is_expense
from store.importing.vocabulary.names import words
from store.metrics import KNOWN, Direction, Kind, Metric
from store.ranking.meanings import is_membership_score, understood, without_retrain

_HEADLINES = list(dict.fromkeys(["klom", "forget_quality", "log_forget_quality", "model_utility", *KNOWN, *METRICS]))


def own_metric(name: str, unit: str, about: str, has_negatives: bool) -> Metric:
    """For a heading that is no known metric, and so keeps its name."""
    family = family_of("average gap" if words(name) == ("gap",) else name)
    direction = Direction.RETRAIN if is_membership_score(name) else family.direction
    if direction is Direction.LOWER and "gap" in words(name) and has_negatives:
        direction = Direction.NEAREST
    return Metric(name, name, unit, direction, family.kind, about)


def directed(metric: Metric, is_known: bool, heading: Heading, said: str | None) -> Metric:
    """With the direction that its heading states, or that the user has said: a direction's name or a target."""
    if heading.direction and heading.direction is not Direction.UNKNOWN:
        # Sources state some well-known metrics backwards. Those keep their direction, and the statement.
        metric = replace(metric, stated=heading.direction)
        if not is_known or metric.key not in KNOWN:
            metric = replace(metric, direction=heading.direction, target=heading.target)
    if not is_known and metric.direction is Direction.LOWER and "forget" in words(f"{metric.key} {metric.about}"):
        metric = replace(metric, kind=Kind.FORGETTING)
    if said:
        direction, target = (Direction(said), 0.0) if said in tuple(Direction) else (Direction.NEAREST, float(said))
        metric = replace(metric, direction=direction, target=target, is_chosen=True)
    if not is_known and metric.kind is Kind.UTILITY and metric.direction is not Direction.HIGHER:
        metric = replace(metric, kind=Kind.OTHER)
    return metric


def prominence(metric: Metric) -> tuple[int, int]:
    """Forgetting comes first, because the untouched model wins on utility and on time."""
    if metric.key in _HEADLINES:
        position = _HEADLINES.index(metric.key)
    else:
        position = len(_HEADLINES) + family_of(metric.key).position
    if unfitness := headline_unfitness(metric):
        return 3 + unfitness, 0
    if understood(metric).kind is Kind.FORGETTING or metric.companion:
        return (1 if needs_retrain(metric) else 0), position
    return (2, position) if metric.kind is Kind.UTILITY or metric.key.startswith("klom") else (3, 0)


def needs_retrain(metric: Metric) -> bool:
    """Whether it ranks nothing in a group without a retrain row."""
    return metric.direction is Direction.RETRAIN and without_retrain(metric)[0] is Direction.UNKNOWN


def headline_unfitness(metric: Metric) -> int:
    """0 for a metric that may be a benchmark's headline. One that cannot rank is less fit, and a time least of all."""
    if is_expense(metric):
        return 2
    return 1 if metric.direction is Direction.UNKNOWN else 0
