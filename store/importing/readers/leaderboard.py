"""Leaderboard pages: a table of scope, a table of results, and then a section on each result."""

import re

from store.errors import StoreError
from store.importing.readers.records import flattened, json_values
from store.importing.readers.table import Table, text_column
from store.importing.vocabulary import names
from store.importing.vocabulary.metrics import read_heading


def complete_leaderboard(table: Table, page: str) -> None:
    """Adds what the page says outside its table of results. The scope has been read as a legend."""
    scope = {names.squashed(name): text for name, text in table.legend.items()}
    metric = scope.get("metric", "")
    if metric not in table.columns:
        return
    table.uses[metric] = "metric"
    if direction := read_heading(scope.get("direction", "")).direction:
        table.stated[metric] = direction
    if scope.get("unit", "").lower() == "percent":
        table.scale = "percent"
    data = " ".join(text for name, text in scope.items() if name.startswith("dataset"))
    if names.squashed(metric) == "accuracy" and (split := re.search(r"\((D[frt])\)", data)):
        table.legend[metric] = f"Accuracy on {split[1]}"

    records = _sections(table, metric, page)
    for name in dict.fromkeys(name for record in records for name in record):
        if name == "paper":
            table.columns = {key: cells for key, cells in table.columns.items() if "paper" not in names.words(key)}
        elif not names.is_column(name, "group", "model"):
            table.uses[name] = "config"
        table.columns.setdefault(name, text_column(record.get(name) for record in records))


def _sections(table: Table, metric: str, page: str) -> list[dict[str, str | None]]:
    """Each row's config and paper. A section belongs to the first row left with its method and value."""
    sections: dict[tuple[str, float], list[str]] = {}
    for section in re.split(r"^#+ ", page, flags=re.MULTILINE):
        if value := re.search(rf"^{re.escape(metric)}: (-?\d+(\.\d+)?(e-?\d+)?)", section, re.MULTILINE):
            method = section.partition("\n")[0].replace("\\", "").strip()
            sections.setdefault((method, float(value[1])), []).append(section)
    records: list[dict[str, str | None]] = []
    values = table.columns[metric].cast(float, strict=False)
    for row, key in enumerate(zip(next(iter(table.columns.values())), values, strict=True)):
        if sections and key[1] is not None and not sections.get(key):
            raise StoreError(f"The result on {table.where(row)} has no section with the same method and value.")
        section = sections[key].pop(0) if sections.get(key) else ""
        config = re.search(r"configuration: (\{.*\})", section)
        records.append(dict(flattened(json_values(config[1])[0][1])) if config else {})
        if paper := re.search(r"\[Reporting paper\]\(<?([^>)]+)", section):
            records[-1]["paper"] = paper[1]
    return records
