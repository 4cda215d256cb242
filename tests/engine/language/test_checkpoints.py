import json
import shutil
from pathlib import Path

import pytest
import torch

from engine.config.score_request import make_score_request
from engine.downloads import Downloader
from engine.errors import InputError
from engine.family.task import Resources
from engine.tasks import tasks
from store.db.margins import load_split
from store.ranking.board import load_board
from store.ranking.table import Ranking, View
from tests.engine.classifier.kit import CPU, carry_out, run_here
from tests.engine.language.kit import save_model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    import peft
    from transformers import AutoModelForCausalLM

    root = tmp_path_factory.mktemp("saved")
    for seed, name in enumerate(["original", "retrained/a", "retrained/b", "tuned/a", "tuned/b"]):
        save_model(root / name, "gpt2", seed=seed)
    save_model(root / "short", "gpt2", context=64)
    config = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(root / "original"), config)
    model.save_pretrained(root / "adapter")
    model.merge_and_unload().save_pretrained(root / "merged", max_shard_size="100KB")
    torch.save({"model": model.get_base_model().state_dict()}, root / "merged.pt")
    return root


@pytest.fixture
def request_for(saved, data, described, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(saved, tmp_path / "runs"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    def make(unlearned, **options):
        options = {"data": str(data), "original": "original", "retrained": "retrained/a"} | options
        return make_score_request(described, "text", None, unlearned, **options)

    return make


def results(store, request):
    outcome, _ = carry_out(store, request)
    return {row.result.method: row.result for row in Ranking(load_board(store, outcome["benchmark"]), View())}


def change_adapter(**changes):
    path = Path("adapter/adapter_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_folders_adapters_and_state_dicts_share_one_table(store, request_for):
    change_adapter(base_model_name_or_path="/another/machine/original")
    results(store, request_for({"adapter": "adapter", "merged": "merged"}))
    shutil.move("retrained/a", "moved")
    found = results(store, request_for({"file": "merged.pt", "same": "moved"}, retrained="moved"))
    margins = {name: load_split(store, each.details["margins"], "val")["margins"] for name, each in found.items()}
    assert margins["adapter"] == pytest.approx(margins["merged"], abs=1e-4)
    assert (margins["file"] == margins["merged"]).all() and abs(margins["adapter"] - margins["original"]).max() > 0.1
    assert found["same"].metrics["avg_gap"] == 0 < found["merged"].metrics["avg_gap"]
    assert "privleak" in found["merged"].metrics and "klom" not in found["merged"].metrics


def test_several_a_side_give_klom_and_a_method_joins_the_table(store, request_for, data):
    shutil.copytree("tuned/a", "tuned/copy")
    request = request_for({"tuned": "tuned"}, retrained="retrained", model="original")
    scored, result = carry_out(store, request)
    assert result.group == "2 models" and result.metrics["klom"] > 0 and result.details["floor"] > 0
    outcome, result = run_here(store, "text", "do-nothing", **request.task_options)
    assert outcome["benchmark"] == scored["benchmark"] and result.group == "1 model"


def test_a_model_in_another_format_is_a_copy(request_for):
    request = request_for({"a": "merged*"})
    found = tasks()["text"].open(request, Resources(Downloader(Path()), CPU)).identify(request.unlearned["a"])
    assert len(found) == 1 and "merged.pt is a copy of" in found.notes[0]


def test_mistakes_show_before_the_job(request_for, data):
    def check(unlearned):
        tasks()["text"].check_checkpoints(request_for(unlearned), Resources(Downloader(Path()), CPU))

    check({"a": "adapter", "b": "tuned", "c": "merged.pt"})
    with pytest.raises(InputError, match="no file or folder"):
        check({"a": "tuned/c"})
    with pytest.raises(InputError, match=r"wpe.weight has shape \(64, 32\), not \(96, 32\)"):
        check({"a": "short"})
    weights = torch.load("merged.pt")["model"]
    torch.save(weights | {"lm_head.weight": weights["lm_head.weight"] + 1}, "untied.pt")
    with pytest.raises(InputError, match="ties the two"):
        check({"a": "untied.pt"})
    change_adapter(r=4)
    with pytest.raises(InputError, match=r"lora_A.weight has shape \(2, 32\), not \(4, 32\)"):
        check({"a": "adapter"})
    change_adapter(base_model_name_or_path="/another/machine/base")
    with pytest.raises(InputError, match="which is not here"):
        check({"a": "adapter"})
    (data / "holdout.csv").unlink()
    with pytest.raises(InputError, match="needs a holdout file"):
        check({"a": "tuned"})
