"""A new metric is one file, and a new family edits no file that is there."""

import importlib
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from engine.family.metric import metrics_of
from store.metrics import Direction
from store.ranking.board import load_board
from tests.engine.classifier.kit import CATALOG, run_here
from tests.engine.clip.conftest import root  # noqa: F401
from tests.engine.clip.kit import options_for
from tests.engine.language.conftest import data  # noqa: F401
from tests.engine.language.kit import save_model
from tests.helpers import ROOT, cli_json

FILES = {
    "drop.py": """
from engine.family.metric import MetricColumn, metric

@metric(MetricColumn("drop", "Margin drop", direction="higher", companion="weight_norm"))
def drop(inputs):
    return {"drop": inputs.by_split(inputs.originals.margins - inputs.outputs.margins)["forget"].mean()}
""",
    "weight_norm.py": """
from engine.family.metric import MetricColumn, metric

@metric(MetricColumn("weight_norm", "Norm", direction="lower"), on_request="of the weights", needs_models=True)
def weight_norm(benchmark, models, members):
    rows = [each.detach().double().reshape(len(models), -1) for each in models.parameters]
    return {"weight_norm": sum(each.square().sum(1) for each in rows)}
""",
}


@pytest.fixture
def with_new_metrics(tmp_path, monkeypatch):
    """Gives the catalog for a family whose folder of metrics has two more files."""

    def add(family):
        (folder := tmp_path / "metrics").mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text)
        package = importlib.import_module(f"engine.{family}.metrics")
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
        metrics_of.cache_clear()
        return replace(CATALOG, metrics=(metrics_of(family)["weight-norm"].info,))

    yield add
    metrics_of.cache_clear()


@pytest.mark.parametrize("family", ["classifier", "language", "clip"])
def test_a_metric_is_one_file(store, with_new_metrics, request, tmp_path, family):
    if family == "classifier":
        task, options = "digits", {"models": 2, "train_epochs": 2}
    elif family == "language":
        model = save_model(tmp_path / "gpt2", "gpt2")
        task, options = "text", {"model": model, "data": request.getfixturevalue("data"), "train_epochs": 1}
    else:
        task, options = "clip", options_for(request.getfixturevalue("root")) | {"forget": "class:cat"}
    more = {"options": {"lr": 1e-3}, "metrics": "weight-norm", "catalog": with_new_metrics(family)}
    outcome, result = run_here(store, task, "gradient-ascent", **options | more)
    board = load_board(store, outcome["benchmark"])
    original = board.reference(result.group, "original").metrics
    assert original["drop"] == 0 < result.metrics["drop"]
    assert 0 < original["weight_norm"] != result.metrics["weight_norm"]
    drop = board.metrics["drop"]
    assert (drop.label, drop.direction, drop.companion) == ("Margin drop", Direction.HIGHER, "weight_norm")


def test_a_family_is_only_new_files(store, tmp_path):
    for package in ("tui", "engine", "store"):
        shutil.copytree(ROOT / package, tmp_path / "copy" / package)
    added = Path(__file__).with_name("regression")
    assert not [path for path in added.rglob("*.py") if (ROOT / "engine" / path.relative_to(added)).exists()]
    shutil.copytree(added, tmp_path / "copy/engine", dirs_exist_ok=True)
    environment = {"PYTHONPATH": str(tmp_path / "copy")}
    rows = cli_json("sweep line --slope 4 --method flatten --set share=0.25,0.5", env=environment)
    assert [(row["rank"], row["metrics"]["forget_error"], row.get("best_of")) for row in rows] == [
        (1, 4, 2),
        (2, 2, None),
    ]
    assert cli_json("run line --slope 4 --method flatten --seed 1", env=environment)["benchmark"] == "line+4.0/first"
