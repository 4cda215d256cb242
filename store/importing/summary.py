"""What an import understood, for the user to check."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from store.importing.deciding.metrics import ImportedMetric
from store.importing.options import ASK_AGAIN, Topic, as_flag
from store.importing.plan import Item, readable
from store.ranking.meanings import in_any_group
from store.ranking.wording import direction_note

_MOST_NAMED = 8
_ORDER = {kind: at for at, kind in enumerate(["method", "group", "config", "metric", "reference", "ignored", "note"])}
_USE_WORDS = {"ignore": "ignored", "deviation": "± figure"}


@dataclass(frozen=True)
class Finding:
    """One line of the summary: a column, a reference, an array or a note."""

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
        for ensemble in item.margin_sets
        for split, array in ensemble.splits.items()
    ]
    for table in item.tables:
        found += [
            Finding(_USE_WORDS.get(use, use), name, "", ("column", name))
            for name, use in table.uses.items()
            if use != "metric" and (use == "method" or use != name)
        ]
        found += [Finding("metric", each.column, _about(each), ("column", each.column)) for each in table.metrics]
        found += [Finding("reference", name, role, ("role", name)) for name, role in table.references.items()]
        found += [Finding("note", note) for note in dict.fromkeys(table.notes)]
    groups = list(
        dict.fromkeys(name for each in item.tables for name in each.rows["group"].unique(maintain_order=True))
    )
    if len(groups) > 1:
        found.append(
            Finding("note", f"Ranks restart in each of {len(groups):,} groups, such as {groups[0] or groups[1]!r}.")
        )
    if item.remembered:
        flags = " ".join(as_flag(*each) for each in item.remembered.items())
        note = f"Remembered from its last import: {flags}. --ask-again forgets that."
        found.append(Finding("note", note, topic=ASK_AGAIN))
    return sorted(dict.fromkeys(found), key=lambda each: _ORDER.get(each.kind, _ORDER["ignored"]))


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
            named = [f"{each.name} ({each.about})" if each.about else each.name for each in alike[:most]]
            texts = [", ".join([*named, "…"] if total > most else named)]
        lines += [f"  {kind if at == 0 else '':10} {text}" for at, text in enumerate(texts)]
    return lines


def as_json(item: Item) -> dict[str, Any]:
    return {
        "file": readable(item.path),
        "benchmark": item.benchmark,
        "results": len(item),
        "columns": {name: use for table in item.tables for name, use in table.uses.items()},
        "metrics": {
            each.column: {name: getattr(each.metric, name) for name in ("key", "unit", "direction", "stated")}
            | {"conversion": each.conversion}
            for table in item.tables
            for each in table.metrics
        },
        "references": {name: role for table in item.tables for name, role in table.references.items()},
        "notes": [each.name for each in findings(item) if each.kind == "note"],
    }


def _about(column: ImportedMetric) -> str:
    metric, numbers = column.metric, column.numbers
    parts = [
        f"as {metric.key}" if metric.key != column.column else "",
        column.conversion,
        metric.unit,
        "with ±" if numbers.deviations is not None else "",
        "with intervals" if numbers.intervals is not None else "",
        direction_note(in_any_group(metric), as_stated=False),
    ]
    return ", ".join(filter(None, parts))
