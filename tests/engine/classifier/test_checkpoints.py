import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from engine.classifier import benchmark as benchmark_module
from engine.classifier.libraries import library_model
from engine.config.request import make_request
from engine.config.score_request import make_score_request, named_paths
from engine.downloads import OfflineDownloader
from engine.ensemble.models import Stream
from engine.errors import InputError
from engine.family.task import Resources
from engine.images.networks import small_cnn
from engine.jobs.queue import submit
from engine.jobs.rerun import confirmation, draft_of, promotion
from engine.scoring import figures
from engine.scoring.klom import margins
from engine.tasks import tasks
from store.db.benchmarks import list_benchmarks
from store.db.jobs import read_jobs
from store.db.margins import load_split
from store.ranking.board import load_board
from store.ranking.table import Ranking, View
from tests.engine.classifier.kit import CATALOG, CPU, DIGITS, applied, benchmark_of, carry_out, images, run_here


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root, benchmark = tmp_path_factory.mktemp("checkpoints"), benchmark_of("short")
    tuned = applied(benchmark, "finetune", range(3))
    sides = {
        "original": benchmark.builder.weights(benchmark.spec(Stream.ORIGINALS), range(3)),
        "retrained": benchmark.builder.weights(benchmark.spec(Stream.ORACLES), range(3)),
        "tuned": [tuned.member(at) for at in range(3)],
    }
    for name, members in sides.items():
        (root / name).mkdir()
        for at, weights in enumerate(members):
            torch.save({key: each.clone() for key, each in weights.items()}, root / name / f"{at}.pt")
    return root


@pytest.fixture(autouse=True)
def files(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "my [runs]"))


def request_for(unlearned, task="digits", **options):
    options = {"original": "original/0.pt", "retrained": "retrained/0.pt"} | options
    return make_score_request(CATALOG, task, "class:3", unlearned, **options)


def score(store, unlearned, **options):
    outcome, _ = carry_out(store, request_for(unlearned, **options))
    return outcome, list(Ranking(load_board(store, outcome["benchmark"]), View()))


def plain_outputs(path):
    """By split: the margins, and the accuracy."""
    model, (train, val) = DIGITS.build(), DIGITS.load()
    model.load_state_dict(torch.load(path))
    parts = {"forget": train[train.labels == 3], "retain": train[train.labels != 3], "val": val}
    logits = {name: model(part.inputs).detach() for name, part in parts.items()}
    return (
        {name: margins(logits[name], part.labels) for name, part in parts.items()},
        {name: 100 * (logits[name].argmax(1) == part.labels).double().mean().item() for name, part in parts.items()},
    )


def test_one_model_a_side_is_ranked_by_its_gap_to_retraining(store):
    _, rows = score(store, {"tuned": "tuned/0.pt", "other": "original/1.pt", "fresh": "retrained/1.pt"})
    assert [row.result.method for row in rows if row.rank] == ["fresh", "tuned", "other"]
    results = {row.result.method: row.result for row in rows}
    own, retrained = results["tuned"].metrics, results["oracles"].metrics
    (own_margins, accuracies), (retrained_margins, wanted) = map(plain_outputs, ("tuned/0.pt", "retrained/0.pt"))
    assert {name: own[f"acc_{name}"] for name in accuracies} == pytest.approx(accuracies)
    gaps = [abs(accuracies[name] - wanted[name]) for name in wanted] + [abs(own["mia"] - retrained["mia"])]
    assert own["avg_gap"] == pytest.approx(np.mean(gaps)) and retrained["avg_gap"] == 0
    assert "tow" in own and not {"klom", "ulira", "cost", "seconds"} & own.keys()
    arrays = load_split(store, results["tuned"].details["margins"], "forget")
    assert arrays["gaps"] == pytest.approx((own_margins["forget"] - retrained_margins["forget"]).numpy(), abs=1e-4)


def test_several_a_side_give_klom_and_copies_do_not(store):
    _, rows = score(store, {"tuned": "tuned"}, original="original", retrained="retrained/*.pt")
    [result] = [row.result for row in rows if row.result.role == "method"]
    sides = [[plain_outputs(f"{side}/{at}.pt")[0] for at in range(3)] for side in ("retrained", "tuned")]
    sizes = [len(each) for each in sides[0][0].values()]
    stacked = [torch.stack([torch.cat(list(member.values())) for member in side]) for side in sides]
    assert result.metrics["klom"] == pytest.approx(
        figures.measure(*stacked, sizes, "default").klom[-1].item(), abs=0.01
    )
    assert result.group == "3 models"

    save_file(torch.load("tuned/0.pt"), "tuned/3.safetensors")
    for at in (1, 2):
        torch.save({"state_dict": torch.load("tuned/0.pt"), "epoch": at}, f"tuned/{at}.pt")
    outcome, rows = score(store, {"copies": "tuned"}, original="original", retrained="retrained")
    [result] = [row.result for row in rows if row.result.method == "copies"]
    assert (result.group, outcome["metric"]) == ("1 model", "avg_gap") and "klom" not in result.metrics
    assert "is a copy of" in outcome["notes"][0] and any(row.result.method == "tuned" for row in rows)


def test_one_original_serves_an_ensemble(store):
    _, rows = score(store, {"tuned": "tuned/[01].pt"}, retrained="retrained")
    assert {row.result.method: "klom" in row.result.metrics for row in rows} == {
        "oracles": True,
        "tuned": True,
        "original": False,
    }


def test_later_checkpoints_join_the_table_and_are_known_by_content(store, monkeypatch):
    first, _ = score(store, {"a": "tuned/0.pt"})
    evaluated, evaluate = [], benchmark_module.evaluate
    monkeypatch.setattr(benchmark_module, "evaluate", lambda *each: evaluated.append(1) or evaluate(*each))
    shutil.move("tuned/0.pt", "renamed.pt")
    shutil.move("original/0.pt", "first.pt")
    again, rows = score(store, {"a": "renamed.pt"}, original="first.pt")
    assert (again["benchmark"], again["results"], again["reused"]) == (first["benchmark"], first["results"], 1)
    assert "renamed.pt" in next(row.result for row in rows if row.rank).details["command"] and not evaluated

    shutil.copy("tuned/1.pt", "renamed.pt")
    _, rows = score(store, {"a": "renamed.pt"}, original="first.pt")
    assert [row.result.method for row in rows if row.rank] == ["a", "a"] and len(evaluated) == 1
    assert score(store, {"a": "renamed.pt"}, original="original/1.pt")[0]["benchmark"] != first["benchmark"]


def test_methods_run_on_checkpoints_and_join_their_table(store):
    given = {"original": "original/0.pt", "retrained": "retrained/0.pt"}
    scored, _ = score(store, {"tuned": "tuned/0.pt"})
    outcome, result = run_here(store, "digits", "do-nothing", "class:3", **given)
    assert outcome["benchmark"] == scored["benchmark"] and result.group == "1 model"
    assert result.metrics["acc_val"] == pytest.approx(plain_outputs("original/0.pt")[1]["val"])
    outcome, _ = run_here(store, "digits", "finetune", "class:3", {"lr": "0.001,0.3"}, **given)
    assert outcome["winner"] == outcome["results"][1]
    _, result = run_here(store, "digits", "finetune", "class:3", original="original", retrained="retrained")
    assert result.group == "3 models" and "klom" in result.metrics and "cost" not in result.metrics


def test_a_users_method_gets_the_checkpoint_in_its_own_process(store):
    Path("mine.py").write_text("def idle(model, forget, retain):\n    pass")
    _, result = run_here(store, "digits", "mine.py:idle", original="original/1.pt", retrained="retrained/0.pt")
    margins = load_split(store, result.details["margins"], "val")["margins"][0]
    assert margins == pytest.approx(plain_outputs("original/1.pt")[0]["val"].numpy(), abs=1e-4)


def test_a_quick_run_on_ensembles_of_unequal_sizes(store):
    for side, count in (("original", 11), ("retrained", 13)):
        weights = torch.load(f"{side}/0.pt")
        for at in range(3, count):
            torch.save(
                {name: each + 0.01 * torch.randn_like(each) for name, each in weights.items()}, f"{side}/{at}.pt"
            )
    _, result = run_here(
        store, "digits", "finetune", "hardest:20", quick=True, original="original", retrained="retrained"
    )
    assert result.group == "11 models" and "estimate" in result.flags and result.metrics["klom"] > 0


def test_a_scored_row_can_be_scored_again_but_not_promoted_or_confirmed(store):
    request = request_for({"my method": "tuned/0.pt"}, precision="float32")
    outcome, result = carry_out(store, request)
    draft = draft_of(CATALOG, result)
    again = make_score_request(CATALOG, draft.task, draft.forget, draft.unlearned, **draft.run_options)
    assert again == request
    assert shlex.split(result.details["command"])[1:7] == [
        *("score", "digits", "--forget", "class:3", "--unlearned", f"my method={request.unlearned['my method']}")
    ]
    for make, message in ((promotion, "already scored"), (confirmation, "no fresh seeds")):
        with pytest.raises(InputError, match=message):
            make(store, CATALOG, outcome["benchmark"], result)


def test_doubtful_references_get_a_message(store):
    torch.manual_seed(0)
    torch.save(DIGITS.build().state_dict(), "random.pt")
    _, result = carry_out(store, request_for({"a": "tuned/0.pt"}, original="random.pt", retrained="original/0.pt"))
    notes = " ".join(result.details["notes"])
    assert "near chance" in notes and "--normalise" in notes and "swapped" in notes
    _, result = carry_out(store, request_for({"a": "tuned/0.pt"}))
    assert not any("chance" in note or "swapped" in note for note in result.details["notes"])


def test_swapped_references_and_a_random_forget_set_get_a_message(store):
    Path("threes.txt").write_text("\n".join(map(str, (DIGITS.load()[0].labels == 3).nonzero()[:40, 0].tolist())))

    def notes(forget, original, retrained):
        sides = {"original": f"{original}/0.pt", "retrained": f"{retrained}/0.pt"}
        return " ".join(
            carry_out(store, make_score_request(CATALOG, "digits", forget, {"a": "tuned/0.pt"}, **sides))[0]["notes"]
        )

    assert "swapped" in notes("threes.txt", "retrained", "original")
    assert "swapped" not in notes("threes.txt", "original", "retrained")
    assert "own draw" in notes("random:40", "original", "retrained")


def test_a_plainly_wrong_normalisation_stops_the_job_unless_it_was_stated(store):
    """The class is the brightness in four steps, which this model reads from inputs of 0 to 1."""
    labels = np.arange(80) % 4
    pixels = np.broadcast_to((40 + 60 * labels).astype(np.uint8)[:, None, None, None], (80, 8, 8, 3))
    np.savez("data.npz", x_train=pixels, y_train=labels, x_test=pixels[:8], y_test=labels[:8])
    Path("net.py").write_text("from torch.nn import *\ndef net():\n    return Sequential(Flatten(), Linear(192, 4))")
    centres = (40 + 60 * torch.arange(4)) / 255
    for scale, name in enumerate(("original/0.pt", "retrained/0.pt", "a.pt"), 1):
        weight, bias = (2 * centres / 192).unsqueeze(1).repeat(1, 192), -centres.square()
        torch.save({"1.weight": scale * weight, "1.bias": scale * bias}, name)

    def notes(**options):
        request = request_for({"a": "a.pt"}, "custom", data="data.npz", model="net.py:net", **options)
        return " ".join(carry_out(store, request)[0]["notes"])

    with pytest.raises(InputError, match="100% with --normalise none"):
        notes()
    assert not [each for each in list_benchmarks(store) if each.source == "measured"]
    assert "with --normalise none" in notes(normalise="imagenet")
    assert "normalise" not in notes(normalise="none")


def test_a_mean_of_several_models_says_so_beside_single_ones(store):
    _, rows = score(store, {"one": "tuned/0.pt", "all": "tuned"})
    assert {row.result.method: row.result.config.get("mean_of") for row in rows if row.rank} == {"one": None, "all": 3}


def test_a_checkpoint_of_nans_is_named_and_unranked(store):
    torch.save({name: each * torch.nan for name, each in torch.load("tuned/0.pt").items()}, "nan.pt")
    _, rows = score(store, {"broken": "nan.pt", "whole": "tuned/0.pt"})
    [row] = [row for row in rows if row.result.method == "broken"]
    assert not row.rank and "nan.pt gives NaN" in " ".join(row.result.details["notes"])


def test_a_library_architecture_sees_the_stated_normalisation(store):
    (pixels, labels), (test_pixels, test_labels) = images(20, 32, 4), images(8, 32, 4, 1)
    np.savez("data.npz", x_train=pixels, y_train=labels, x_test=test_pixels, y_test=test_labels)
    for name in ("original/0.pt", "retrained/0.pt", "a.pt"):
        model = library_model("torchvision:squeezenet1_1", 4, 3)().eval()
        torch.save(model.state_dict(), name)
    options = {"data": "data.npz", "model": "torchvision:squeezenet1_1", "normalise": "0.1,0.2,0.3/0.5"}
    _, result = carry_out(store, request_for({"a": "a.pt"}, "custom", **options))
    inputs = ((torch.tensor(test_pixels) / 255 - torch.tensor([0.1, 0.2, 0.3])) / 0.5).permute(0, 3, 1, 2)
    wanted = margins(model(inputs).detach(), torch.tensor(test_labels))
    assert load_split(store, result.details["margins"], "val")["margins"][0] == pytest.approx(wanted.numpy(), abs=1e-4)
    assert library_model("timm:test_resnet.r160_in1k", 4, 3)().eval()(inputs).shape == (8, 4)
    with pytest.raises(InputError, match="nearest are: resnet18"):
        library_model("torchvision:resnet81", 4, 3)


def test_a_checkpoint_of_another_shape_is_never_queued(store):
    torch.save(torch.nn.Sequential(torch.nn.Linear(64, 32)).state_dict(), "small.pt")
    with pytest.raises(InputError, match=r"small.pt .* 0.weight has shape \(32, 64\), not \(64, 64\)"):
        submit(store, CATALOG, request_for({"a": "small.pt"}))
    with store.read() as connection:
        assert not read_jobs(connection)


def test_the_check_needs_a_holdout_but_no_download(tmp_path, mirror):
    def check(task, **options):
        request = request_for({"a": "original/0.pt"}, task, model="cnn", **options)
        tasks()[task].check_checkpoints(request, Resources(OfflineDownloader(tmp_path), CPU))

    for side in ("original", "retrained"):
        torch.save(small_cnn(10).state_dict(), f"{side}/0.pt")
    check("cifar10")
    np.savez("data.npz", **dict(zip("xy", images(40), strict=True)))
    with pytest.raises(InputError, match="no holdout"):
        check("custom", data="data.npz")
    with pytest.raises(InputError, match="same weights as an original"):
        check("cifar10", retrained="original/0.pt")
    assert not mirror.asked


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: request_for({"a": "gone.pt"}), "No file matches .*gone.pt"),
        (lambda: request_for({"a": "tuned/*.pth"}), "No file matches"),
        (lambda: request_for({"a": "."}), "holds no checkpoint"),
        (lambda: request_for({}), "NAME=PATH"),
        (lambda: request_for({"a": "tuned"}, retrained=""), "together"),
        (lambda: request_for({"a": "tuned"}, original="", retrained=""), "to compare with"),
        (lambda: request_for({"a": "tuned"}, "easydub"), "takes no checkpoints"),
        (lambda: request_for({"a": "tuned"}, "cifar10", normalise="0.5/0"), "above 0"),
        (lambda: request_for({"a": "tuned"}, "cifar10", model="vgg16"), "torchvision:NAME"),
        (lambda: make_request(CATALOG, "digits", "finetune", "noisy:2%", original="tuned", retrained="tuned"), "noise"),
        (lambda: named_paths(["a=1.pt", "a=2.pt"]), "Two checkpoints are named a"),
        (lambda: named_paths(["a="]), "a name and a path"),
    ],
)
def test_mistakes_in_a_request(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_path_alone_is_named_after_its_file():
    assert named_paths(["runs/lr=0.1/ga.pt", "ours=runs/lr=0.1"]) == {"ga": "runs/lr=0.1/ga.pt", "ours": "runs/lr=0.1"}
