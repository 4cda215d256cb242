"""What an import understood, for the user to check."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from store.importing.measures import Measure
from store.importing.options import Topic
from store.importing.plan import Item, readable
from store.ranking.directions import in_any_group
from store.ranking.wording import direction_note

_MOST_NAMED = 8
_USE_WORDS = {"ignore": "ignored", "deviation": "± figure"}


@dataclass(frozen=True)
class Finding:
    kind: str
    name: str
    about: str = ""
    topic: Topic | None = None
    """The option that corrects it."""


def findings(item: Item) -> list[Finding]:
    """Each once, however many tables the file holds."""
    if item.bundle:
        margins = len(item.bundle.margins)
        about = f"{len(item.bundle.metrics)} metrics, {margins} margin files"
        return [Finding("bundle", item.bundle.benchmark.title, about)]
    found = [
        Finding("margins", array.name, f"{ensemble.method}, {split} split", ("array", readable(array.path)))
        for ensemble in item.ensembles
        for split, array in ensemble.splits.items()
    ]
    for reading in item.readings:
        uses = sorted(reading.uses.items(), key=lambda each: ("method", "group").count(each[1]), reverse=True)
        found += [
            Finding(_USE_WORDS.get(use, use), name, "", ("column", name))
            for name, use in uses
            if use not in ("metric", "notes") and (use == "method" or use != name)
        ]
        found += [Finding("metric", each.column, _about(each), ("column", each.column)) for each in reading.measures]
        found += [Finding("reference", name, role, ("role", name)) for name, role in reading.references.items()]
        found += [Finding("note", note) for note in reading.notes]
    groups = list(
        dict.fromkeys(name for each in item.readings for name in each.rows["group"].unique(maintain_order=True))
    )
    if len(groups) > 1:
        found.append(
            Finding("note", f"Ranks restart in each of {len(groups):,} groups, such as {groups[0] or groups[1]!r}.")
        )
    order = ["method", "group", "config", "metric", "reference"]
    return sorted(
        dict.fromkeys(found),
        key=lambda each: order.index(each.kind) if each.kind in order else len(order) + (each.kind == "note"),
    )


def as_lines(item: Item) -> list[str]:
    """Metrics get a line each; other columns share one for each use."""
    found = findings(item)
    width = min(32, max((len(each.name) for each in found if each.kind in ("metric", "margins")), default=0))
    lines = []
    for kind, total in Counter(each.kind for each in found).items():
        alike = [each for each in found if each.kind == kind]
        if kind in ("metric", "margins", "bundle", "note"):
            texts = [f"{each.name:{width}}  {each.about}".rstrip() for each in alike]
        else:
            most = _MOST_NAMED if kind == "reference" else total
            named = [each.name + f" ({each.about})" * bool(each.about) for each in alike[:most]]
            texts = [", ".join(named) + ", …" * (total > most)]
        lines += [f"  {kind if at == 0 else '':10} {text}" for at, text in enumerate(texts)]
    return lines


def as_json(item: Item) -> dict[str, Any]:
    readings = item.readings
    return {
        "file": readable(item.path),
        "benchmark": item.benchmark,
        "results": len(item),
        "columns": {name: use for reading in readings for name, use in reading.uses.items()},
        "metrics": {
            each.column: {name: getattr(each.metric, name) for name in ("key", "unit", "direction", "stated")}
            | {"conversion": each.conversion}
            for reading in readings
            for each in reading.measures
        },
        "references": {name: role for reading in readings for name, role in reading.references.items()},
        "notes": [each.name for each in findings(item) if each.kind == "note"],
    }


def _about(measure: Measure) -> str:
    metric = measure.metric
    parts = [f"as {metric.key}" * (metric.key != measure.column), measure.conversion, metric.unit]
    parts += ["with ±" * (measure.deviations is not None), direction_note(in_any_group(metric), as_stated=False)]
    return ", ".join(filter(None, parts))
