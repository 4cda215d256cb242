"""The results that lm-evaluation-harness writes: one model, with a metric for each task."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from store.importing.options import NoResults
from store.importing.readers.records import json_values, table_of_records
from store.importing.readers.table import Reader, Table, read_text
from store.importing.vocabulary.cells import PLAIN_NUMBER

_NOT_A_NAME = re.compile(r"checkpoint.*|final.*|best.*|last|model|merged|hf", re.IGNORECASE)


def read_results(path: Path) -> list[Table]:
    document = json_values(read_text(path))[0][1]
    figures: dict[str, str] = {}
    for task, scores in document["results"].items():
        if isinstance(scores, dict):
            figures |= _figures_of(task, scores)
    if not figures:
        raise NoResults("It holds no figures yet.")
    table = table_of_records([figures])
    table.uses, table.scale, table.benchmark = dict.fromkeys(table.columns, "metric"), "fraction", "lm-eval"
    table.method = _model_name(document)
    return [table]


def _figures_of(task: str, scores: dict[str, Any]) -> dict[str, str]:
    """`acc,none` and `acc_stderr,none` become one cell, named as OpenUnlearning names it: `mmlu/acc`."""
    numbers = {key: text for key, text in scores.items() if isinstance(text, str) and PLAIN_NUMBER.fullmatch(text)}
    figures = {}
    for key, value in numbers.items():
        metric, comma, variant = key.partition(",")
        if not metric.endswith("_stderr") and metric not in ("alias", "name", "samples", "sample_len"):
            name = f"{task}/{metric}" if variant in ("", "none") else f"{task}/{metric}/{variant}"
            error = numbers.get(f"{metric}_stderr{comma}{variant}")
            figures[name] = f"{value} ± {error}" if error else value
    return figures


def _model_name(document: dict[str, Any]) -> str | None:
    """The end of the adapter's or the model's path, with the folder above it if the end says nothing."""
    config = document.get("config")
    arguments = config.get("model_args") if isinstance(config, dict) else None
    if not isinstance(arguments, dict):
        arguments = dict(re.findall(r"(\w+)=([^,]+)", str(arguments)))
    path = PurePosixPath(str(arguments.get("peft") or arguments.get("pretrained") or document.get("model_name") or ""))
    if _NOT_A_NAME.fullmatch(path.name) and path.parent.name:
        return f"{path.parent.name}/{path.name}"
    return path.name or None


def _is_harness_output(_: Path, start: str) -> bool:
    """Every release writes `results` first. Later ones add a filter to each metric, and earlier ones `versions`."""
    starts_with_results = re.match(r'\s*\{\s*"results"\s*:\s*\{', start)
    return bool(starts_with_results and re.search(r'"\w+,(none|[\w-]+-\w+)"\s*:|"versions"\s*:', start))


READER = Reader("lm-evaluation-harness", (".json",), read_results, _is_harness_output, is_special_case=True)
