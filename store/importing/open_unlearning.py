"""OpenUnlearning's output folders. The files hold only figures; the run is described by .hydra and the path."""

import math
import re
from pathlib import Path
from typing import Any

import yaml

from store.errors import StoreError
from store.importing import names
from store.importing.numbers import is_figure
from store.importing.options import NoResults
from store.importing.records import json_values, table_of_records
from store.importing.table import Table, read_text

_FILE = re.compile(r"(.+)_(SUMMARY|EVAL)\.json")
_INNER_FOLDER = re.compile(r"evals?(_.*)?|checkpoint-\d+")
_SPLIT = re.compile(r"(?:^|_)(forget\d+|news|books)(?=_|$)", re.IGNORECASE)
_MOST_CONFIG_BYTES = 1 << 20
_TRAINER_SETTINGS = {"learning_rate": "lr", "num_train_epochs": "epochs", "seed": "seed"}
_NOT_SETTINGS = re.compile(
    r"^(experiment|task_name|mode|trainer|model|paths\..*|eval\b.*|hydra.*)$|path|split|device_map"
)


def summary_path(path: Path) -> Path | None:
    """The SUMMARY that a SUMMARY or an EVAL stands for, whether or not it exists."""
    found = _FILE.fullmatch(path.name)
    return path.with_name(f"{found[1]}_SUMMARY.json") if found else None


def read_run(path: Path) -> list[Table]:
    content = json_values(read_text(path))[0][1]
    if not content or not isinstance(content, dict):
        raise NoResults("It holds no figures yet.")
    figures = {key: value.get("agg_value") if isinstance(value, dict) else value for key, value in content.items()}
    table = table_of_records([figures])
    table.uses, table.scale = dict.fromkeys(table.columns, "metric"), "fraction"

    folders = [path.parent]
    while _INNER_FOLDER.fullmatch(folders[-1].name):
        folders.append(folders[-1].parent)
    if folders[-1].name == "saves":
        folders.pop()
    suite = path.name.rpartition("_")[0].lower()
    run = _from_path(suite, folders)
    if (role := names.reference_role(run["method"], beside_retrain=True)) is not None:
        table.add("role", role, "role")
    # The training run's folder comes last, and knows best.
    for folder in folders:
        run |= {
            name: value for name, value in _from_hydra(folder / ".hydra").items() if not (role and name == "method")
        }
    for name, value in run.items():
        table.add(name, value, {"method": "method", "model": "group", "split": "group"}.get(name, "config"))
    corpus = run.get("split", "open-unlearning").lower()
    table.benchmark = f"muse-{corpus}" if suite == "muse" else suite
    if _lacks_retrain_log(figures):
        table.notes.append("PrivLeak is relative to an AUC of 0.5, because the run had no retrain log.")
        table.add("note", table.notes[-1], "notes")
    return [table]


def _from_path(suite: str, folders: list[Path]) -> dict[str, str]:
    """The stock scripts name a run <suite>_<model>_<split>_<method>."""
    name, run = folders[-1].name, {}
    parts = _SPLIT.sub("", name).strip("_").split("_")
    if len(parts) > 2 and parts[0].lower() in (suite, "tofu", "muse"):
        run["model"], parts = parts[1], parts[2:]
    run["method"] = "_".join(parts) or name
    if retained := re.fullmatch(r"retain(\d\d)", run["method"]):
        run["split"] = f"forget{100 - int(retained[1]):02}"
    for folder in reversed(folders):
        if split := _SPLIT.search(folder.name):
            run["split"] = split[1]
        if folder.name.startswith("checkpoint-"):
            run["checkpoint"] = folder.name.removeprefix("checkpoint-")
    return run


def _from_hydra(folder: Path) -> dict[str, str]:
    config, overrides = _yaml(folder / "config.yaml"), _yaml(folder / "overrides.yaml")
    given = [each.lstrip("+").partition("=") for each in overrides or [] if isinstance(each, str)]
    chosen = {key: value for key, _, value in given}
    run: dict[str, Any] = {
        _TRAINER_SETTINGS.get(name := key.rpartition(".")[2], name): value
        for key, value in chosen.items()
        if not _NOT_SETTINGS.search(key)
    }
    run |= {name: _at(config, "trainer", "args", key) for key, name in _TRAINER_SETTINGS.items() if name not in run}
    method_args = _at(config, "trainer", "method_args")
    run |= method_args if isinstance(method_args, dict) else {}
    run["method"] = _at(config, "trainer", "handler") or chosen.get("trainer")
    run["split"] = _at(config, "forget_split") if _at(config, "data_split") is None else config["data_split"]
    run["model"], run["run"] = chosen.get("model"), _at(config, "task_name")
    scalars = {str(name): str(value) for name, value in run.items() if isinstance(value, str | int | float)}
    return {name: value for name, value in scalars.items() if "${" not in value and value not in ("", "null", "???")}


def _at(node: Any, *keys: str) -> Any:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _yaml(path: Path) -> Any:
    if not path.is_file():
        return None
    try:
        return yaml.load(read_text(path, _MOST_CONFIG_BYTES), yaml.CSafeLoader)
    except (yaml.YAMLError, StoreError) as error:
        raise StoreError(f"Its config {path} cannot be read: {' '.join(str(error).split())}") from None


def _lacks_retrain_log(figures: dict[str, Any]) -> bool:
    leak, auc = (str(figures.get(key)) for key in ("privleak", "mia_min_k"))
    if not all(is_figure(text) and re.fullmatch(r"[-\d.e]+", text) for text in (leak, auc)):
        return False
    return math.isclose(float(leak), 200 * (0.5 - float(auc)), abs_tol=1e-5)
