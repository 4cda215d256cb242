import pytest
import torch
from safetensors.torch import load_file

from engine.config.score_request import make_score_request
from engine.downloads import Downloader
from engine.errors import InputError
from engine.family.task import Resources
from engine.tasks import tasks
from store.db.margins import load_split
from tests.engine.classifier.kit import CATALOG, CPU, carry_out
from tests.engine.clip.kit import SHORT, options_for, request_for


def score_request(root, path, **changes):
    return make_score_request(CATALOG, "clip", "class:cat", {"mine": str(path)}, **options_for(root) | changes)


def test_kept_weights_score_as_the_run_that_made_them(store, root, tmp_path):
    ran, made = carry_out(store, request_for(root, "gradient-ascent", setting=SHORT["gradient-ascent"], keep_weights=1))
    scored, result = carry_out(store, score_request(root, made.details["weights"]))
    assert (scored["benchmark"], result.group) == (ran["benchmark"], made.group)
    assert result.metrics["avg_score"] == made.metrics["avg_score"]
    ours, theirs = (load_split(store, each.details["margins"], "forget") for each in (result, made))
    assert (ours["margins"] == theirs["margins"]).all() and (ours["margins"][0] != ours["before"]).any()

    torch.save({"epoch": 1, "state_dict": load_file(root / "resnet/open_clip_model.safetensors")}, tmp_path / "a.pt")
    assert (
        carry_out(store, score_request(root, root / "resnet", original=tmp_path / "a.pt"))[0]["benchmark"]
        == ran["benchmark"]
    )
    other, result = carry_out(store, score_request(root, tmp_path / "a.pt", original=made.details["weights"]))
    assert other["benchmark"] != ran["benchmark"]
    assert load_split(store, result.details["margins"], "forget")["before"] == pytest.approx(
        ours["margins"][0], abs=0.05
    )


def test_mistakes_show_before_the_job(root):
    with pytest.raises(InputError, match="does not fit"):
        tasks()["clip"].check_checkpoints(score_request(root, root / "vit"), Resources(Downloader(root), CPU))
    with pytest.raises(InputError, match="Leave out --retrained"):
        score_request(root, root / "resnet", retrained=root / "resnet")
