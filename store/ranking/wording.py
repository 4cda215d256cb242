"""How values, configs and rows are put into words, alike on screen and in exports."""

from collections.abc import Iterable, Mapping, Sequence

from store.db.results import FLAGS, Setting, setting_text
from store.metrics import Metric
from store.ranking.table import Row

MISSING = "—"


def decimals(values: Sequence[float]) -> int:
    """The decimal places for a column: as few as show every value exactly, and no more than a reader can use."""
    most = 3 if max(map(abs, values), default=0) < 2 else 2
    return next((places for places in range(most) if all(round(value, places) == value for value in values)), most)


def number(value: float | None, places: int | None = None) -> str:
    if value is None:
        return MISSING
    places = decimals([value]) if places is None else places
    if value and not 10**-places / 2 < abs(value) < 1e6:
        return f"{value:.2g}"
    # `places` may come from a sample of the column, so it never cuts a value below what a reader can use.
    return f"{value + 0.0:.{places if places > 1 else max(places, decimals([value]))}f}"


def config_text(config: Mapping[str, Setting], keys: Iterable[str] | None = None) -> str:
    keys = config if keys is None else keys
    return " ".join([f"{key}={setting_text(config[key])}" for key in keys if key in config])


def remarks(row: Row, metric: Metric) -> list[str]:
    """What a reader must know to judge the row, the gravest first."""
    result, details = row.result, row.result.details
    words: list[str] = [flag for flag in FLAGS if flag in result.flags]
    if result.role != "method":
        is_floor = result.role == "retrain" and metric.key in details.get("floors", ())
        return ["floor" if is_floor else "reference"]
    if metric.key in details.get("at_floor", ()):
        words.append("at floor")
    if "best_of" in details:
        words.append(f"best of {details['best_of']}")
    if confirmed := details.get("confirmed"):
        words.append(" ".join(["fresh seeds", number(confirmed["klom"], 2), *confirmed["flags"]]))
    if row.folded_ids:
        words.append(f"{len(row.folded_ids)} seeds")
    if details.get("fidelity", "reference") != "reference":
        words.append(details["fidelity"])
    return words


def direction_note(metric: Metric, as_stated: bool) -> str:
    """Which way is better, and whether the source disagrees. `metric` has its right direction."""
    if not metric.is_disputed:
        return metric.better
    stated = metric.as_stated().better
    if as_stated:
        return f"as the source states, {stated}; rightly, {metric.better}"
    return f"{metric.better}; the source states {stated}"
