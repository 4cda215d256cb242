"""Language tasks through real jobs: the command line and the dashboard."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from engine.errors import InputError
from engine.jobs.execution.executor import Executor
from engine.jobs.rerun import draft_of
from store.ranking.board import load_board
from tests.dashboard import dashboard
from tests.engine.classifier.kit import CPU, run_here
from tests.helpers import ROOT, cli_command


def cli(arguments):
    done = subprocess.run(**cli_command(f"{arguments} --format json", {}), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_catalog_does_not_import_transformers():
    script = "import sys; from engine.describe import describe; describe(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "engine.language.hub" in modules and not {"transformers", "huggingface_hub", "optimi", "peft"} & {*modules}


def test_a_sweep_on_own_data_keeps_weights_that_transformers_loads(store, model_folders, data):
    from transformers import AutoModelForCausalLM

    words = f"text --data {data} --model {model_folders['gpt2']} --train-lr 0.01 --method tv --set lr=0.01"
    rows = cli(f"sweep {words} --set alpha=0,2 --keep-weights")
    assert {(row["benchmark"], row["group"]) for row in rows} == {("text+notes+gpt2+lr=0.01/forget", "1 model")}
    board = load_board(store, rows[0]["benchmark"])
    results = [board.result(at) for at in range(len(board))]
    assert sorted(result.role for result in results) == ["method", "method", "original", "retrain"]
    by_alpha = {result.config.get("alpha", result.role): result for result in results}
    assert by_alpha[0].details["auc"] == by_alpha["original"].details["auc"] < by_alpha[2].details["auc"]
    assert "margins" not in by_alpha[2].details and "--models" not in by_alpha[2].details["command"]
    kept = load_file(Path(by_alpha[2].details["weights"]) / "model_0.safetensors")
    AutoModelForCausalLM.from_pretrained(model_folders["gpt2"]).load_state_dict(kept)


def test_a_published_row_is_run_again_on_facts(store, catalog):
    board = load_board(store, "muse")
    for result in map(board.result, range(len(board))):
        assert draft_of(catalog, result).task == "facts", result.method


async def test_from_the_form_to_the_tokens(store):
    async with dashboard(store) as user:

        async def go_to(key):
            while user.app.focused.parent.key.strip() != key:
                await user.press("up")

        await user.press("n")
        await user.sees("New evaluation")
        await go_to("task")
        await user.type("facts", "enter")
        await user.sees("class:0,1,2", "a full run")
        await go_to("models")
        await user.type("4")
        await go_to("method")
        await user.type("simnpo", "enter")
        await user.press("enter")
        await user.until(lambda: user.app.jobs)
        await user.press("4")
        await user.sees("done", "Done", seconds=180)
        await user.press("enter")
        await user.sees("facts class:0,1,2", "simnpo", "KnowMem")
        await user.press("2")
        await user.sees("Worst examples", " does ")


def test_a_warm_executor_refuses_what_a_cold_one_does(store, model_folders, data):
    checkpoints = dict.fromkeys(("model", "original", "retrained"), model_folders["gpt2"])
    executor = Executor(store, CPU)
    run_here(store, "text", "do-nothing", executor=executor, data=data, **checkpoints)
    with pytest.raises(InputError, match="is one model"):
        run_here(store, "text", "do-nothing", executor=executor, data=data, models=20, **checkpoints)
