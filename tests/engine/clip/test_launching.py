"""The CLIP task through whole jobs, the command line and the dashboard."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from engine.clip.rules import RULES
from engine.config.request import make_request
from engine.errors import InputError
from engine.jobs.execution.executor import Executor
from engine.jobs.rerun import draft_of, promotion
from store.ranking.board import load_board
from store.ranking.table import Ranking, View
from tests.dashboard import dashboard
from tests.engine.classifier.kit import CATALOG, CPU, carry_out
from tests.engine.clip.kit import request_for
from tests.helpers import ROOT, cli_json


def test_the_catalog_does_not_import_open_clip():
    script = "import sys; from engine.describe import describe; describe(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "engine.clip.network" in modules and not {"open_clip", "timm", "torchvision"} & {*modules}


def test_a_sweep_is_won_by_average_score_and_lists_are_ranked_apart(store, root):
    outcome, _ = carry_out(store, request_for(root, "ga", setting={"lr": "0,10,1e38", "epochs": "1,2"}))
    carry_out(store, request_for(root, datasets="none"))
    rows = list(Ranking(load_board(store, outcome["benchmark"]), View()))
    assert outcome["benchmark"] == "clip+resnet+pets/class:cat"
    assert list(load_board(store, outcome["benchmark"]).metrics) == [
        *("avg_score", "acc_forget", "acc_retain", "acc_on_foods", "seconds")
    ]
    originals = [row.result for row in rows if row.result.role != "method"]
    assert [(each.role, round(each.metrics["avg_score"], 1)) for each in originals] == [
        ("original", 66.7),
        ("original", 50),
    ]
    for view in (View(filter="method:ga"), View(filter="method:ga", fold_seeds=True)):
        left = [row.result for row in Ranking(load_board(store, outcome["benchmark"]), view)]
        assert [each for each in left if each.role != "method"] == originals[:1]
    winner, _ = (
        row.result for row in rows if row.rank == 1 and (row.result.id == outcome["winner"] or row is rows[-1])
    )
    assert winner.details["best_of"] == 6 and "oracle_margins" not in winner.details
    assert {row.result.config["lr"] for row in rows if "diverged" in row.result.flags} >= {1e38}
    for row in (row for row in rows if row.result.config.get("lr") == 0):
        assert row.result.metrics | {"seconds": 0} == originals[0].metrics


def test_an_edited_vocabulary_gives_another_result_and_kept_weights_load(store, root, tmp_path):
    import open_clip

    def run():
        request = request_for(root, "iced", setting={"vocabulary": words, "epochs": 1}, keep_weights=True)
        return carry_out(store, request)

    (words := tmp_path / "words.txt").write_text("dark")
    (_, first), (again, _) = run(), run()
    words.write_text("bright")
    outcome, second = run()
    assert (again["reused"], outcome["reused"]) == (1, 0) and first.id != second.id
    assert second.details["fidelity"] == "stand-in" and first.config != second.config
    with pytest.raises(InputError, match=r"words\.txt has been edited"):
        promotion(store, CATALOG, outcome["benchmark"], replace(first, flags=("estimate",)))
    draft = draft_of(CATALOG, second)
    request = make_request(CATALOG, draft.task, draft.method, draft.forget, draft.options, **draft.run_options)
    assert carry_out(store, request)[0]["reused"] == 1 and root / "foods" in RULES.input_paths(request.task_options)
    model = open_clip.create_model(f"local-dir:{root / 'resnet'}")
    before = model.visual.attnpool.c_proj.weight.clone()
    open_clip.load_checkpoint(model, str(Path(second.details["weights"]) / "model_0.safetensors"))
    assert not before.equal(model.visual.attnpool.c_proj.weight)


def test_a_warm_runner_notices_that_a_listed_data_set_has_changed(store, root, tmp_path):
    foods, executor = shutil.copytree(root / "foods", tmp_path / "foods"), Executor(store, CPU)

    def run():
        return executor.run(request_for(root, datasets=str(foods)), store.home / "cache", lambda *_: None)["results"]

    before = run()
    assert run() == before
    next(foods.rglob("*.png")).unlink()
    assert run() != before


def test_a_rows_command_gives_that_row(store, root):
    request = request_for(
        root, "ft", "sea lion", {"epochs": 1}, retain="dog", shots=2, subset=4, prompt="A photo of a {}."
    )
    _, result = carry_out(store, request)
    row = cli_json([*shlex.split(result.details["command"])[1:], "--again"])
    assert (row["id"], row["rank"], row["test_images"]) == (result.id, 1, "forget 4, retain 4, foods 4")
    assert row["metrics"] | {"seconds": 0} == pytest.approx(result.metrics | {"seconds": 0})


def test_published_rows_are_run_again_with_their_method_and_backbone(store):
    board = load_board(store, "clip-aggregate")
    drafts = [draft_of(CATALOG, board.result(at)) for at in range(len(board))]
    assert len({(each.task, each.method, each.run_options["model"]) for each in drafts if each.task == "clip"}) == 16


async def test_the_screens(store, root):
    outcome, _ = carry_out(store, request_for(root, "ga", setting={"lr": 10}))
    async with dashboard(store) as user:
        await user.opens("clip-aggregate")
        await user.press("r")
        await user.sees("iced-style", "RN50", "cifar10,food101,stl10", "class:airplane", "The first run downloads")
        assert "KLoM" not in user.screen
        await user.press("escape")
        await user.opens(outcome["benchmark"])
        await user.sees("Average score", "Forget acc", "original 66.7, forget acc 100.0%", "before and after")
        while user.session.row.result.role != "method":
            await user.press("down")
        await user.press("2")
        await user.sees("no oracles", "Best remembered", "before  after", "this image", "cat")
        await user.press("left")
        await user.sees("others margins", "Most harmed", "soup")
        await user.press("3")
        await user.sees("Pareto front")
