"""The current view as text: CSV and JSON for programs, Markdown and LaTeX for papers."""

import json
from collections.abc import Collection, Iterable, Sequence

from store.export.formats import FOLDED_SEEDS, as_csv
from store.export.paper_tables import paper_tables
from store.ranking.table import Ranking, Row

SUFFIXES = {"csv": ".csv", "json": ".json", "md": ".md", "latex": ".tex"}


def export_view(ranking: Ranking, form: str, hidden: Collection[str] = (), ids: Collection[str] | None = None) -> str:
    """`form` is a key of SUFFIXES. The ranked metric is never hidden. With `ids`, just those results."""
    rows = ranking if ids is None else ranking.rows_of(ids)
    keys = [key for key in ranking.board.metrics if key not in hidden or key == ranking.metric.key]
    if form == "json":
        return _json(rows, ranking.board.metrics.keys() - keys)
    if form == "csv":
        return _csv(list(rows), keys)
    return paper_tables(ranking, rows, keys, form)


def _json(rows: Iterable[Row], left_out: set[str]) -> str:
    """A line for each row."""
    lines, encode = [], json.JSONEncoder(allow_nan=False).encode
    for record in map(Row.to_json, rows):
        if left_out:
            record["metrics"] = {key: value for key, value in record["metrics"].items() if key not in left_out}
        lines.append(encode(record))
    return "[" + ",\n ".join(lines) + "]\n"


def _csv(rows: Sequence[Row], keys: list[str]) -> str:
    settings = list(dict.fromkeys(key for row in rows for key in row.result.config))
    deviated = {key for row in rows for key in row.deviations}
    spread = [key for key in keys if key in deviated]
    # It tells a deviation over seeds from the ± of a source.
    folded = [FOLDED_SEEDS] if any(row.folded_ids for row in rows) else []
    header = ["group", "rank", "method", "role", "source", "flags", *(f"config.{key}" for key in settings)]
    lines = (
        [
            *(row.result.group, row.rank, row.result.method, row.result.role, row.result.source),
            " ".join(row.result.flags),
            *[str(each).lower() if isinstance(each, bool) else each for each in map(row.result.config.get, settings)],
            *map(row.result.metrics.get, keys),
            *map(row.deviations.get, spread),
            *(len(row.folded_ids) or None for _ in folded),
        ]
        for row in rows
    )
    # A metric whose key could be taken for another column says what it is.
    named = {
        key: "metrics." * (key in (*header, "paper", FOLDED_SEEDS) or key.startswith(("config.", "metrics."))) + key
        for key in keys
    }
    return as_csv([*header, *named.values(), *(f"{named[key]} ±" for key in spread), *folded], lines)
