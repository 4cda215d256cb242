"""A user's method is given what its names ask for, and what it returns is what is scored."""

import ast
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from engine.config.argument_roles import read_signature
from engine.errors import InputError
from engine.images.networks import resnet9
from engine.user_code.returned_model import differs_only_in_weights
from store.db.trash import list_trash
from store.ranking.board import load_board
from tests.engine.classifier.kit import run_here, write

METHODS = Path(__file__).with_name("methods.py")
SMALL = {"models": 3, "train_epochs": 5}


def run(store, name, **more):
    return run_here(store, "digits", f"{METHODS}:{name}", **SMALL | more)[1]


@pytest.mark.parametrize(
    ("names", "roles"),
    [
        ("a, b, c", "model forget retain"),
        ("net, retain, forget, validation=None", "model retain forget"),
        ("net, retain, forget, validation", "model retain forget validation"),
        ("net, val_loader, a, b, test_loader", "model validation forget retain validation"),
        ("data_loaders, model, criterion, args, mask=None", "loaders model criterion args"),
        ("model, tokenizer, device, forget_loader, retain_loader=None", "model tokenizer forget retain"),
        ("model, forget_batch, retain_batch, ref_model=None", "model forget retain reference"),
        ("original_model, a, b=None", "model forget retain"),
        ("model, forget_loader, lr=0.1", "model forget"),
        ("retainloader, forgetLoader, unlearn_model", "retain forget model"),
        ("model, train_loader, forget_dl", "model retain forget"),
        ("model, D_r, D_f", "model retain forget"),
        ("model, remaining_data, b", "model retain forget"),
        ("model, non_forget_loader, forget_loader", "model retain forget"),
        ("model, first, second, retain_weight=1", "model forget retain"),
    ],
)
def test_names_decide_which_argument_is_which(names, roles):
    assert list(read_signature(ast.parse(f"def f({names}): pass").body[0]).roles.values()) == roles.split()


def test_the_order_of_named_loaders_changes_nothing(store):
    swapped, usual = (run(store, name) for name in ("retain_first", "forget_first"))
    assert swapped.details["margins"] == usual.details["margins"] and swapped.metrics["acc_retain"] > 95


@pytest.mark.parametrize("name", ["masked", "masked_in_place", "filtered", "new_forward"])
def test_hooks_and_wrappers_are_scored(store, name):
    metrics = run(store, name).metrics
    assert metrics["acc_forget"] == 0 and metrics["acc_retain"] > 90


def test_wrappers_of_weights_and_leftover_settings_leave_the_margins_alone(store):
    expected = run(store, "nothing").details["margins"]
    for name in ("wrapped", "prefixed", "nested", "compiled", "leaves_autocast_on", "leaves_a_hook", "closes_stdout"):
        assert run(store, name).details["margins"] == expected, name


def test_relabelling_works(store):
    metrics = run(store, "relabelled").metrics
    assert metrics["acc_forget"] < 10 and metrics["acc_retain"] > 90


def test_kept_weights_never_stand_in_for_a_model_that_they_do_not_describe(store):
    kept = run(store, "filtered", keep_weights=True)
    assert "inner.2.weight" in load_file(Path(kept.details["weights"]) / "model_0.safetensors")
    later = run(store, "filtered", metrics="relearning,over-unlearning").metrics
    assert later["acc_forget"] == later["proto_forget"] == 0 and later["proto_retain"] > 50
    assert later["over_unlearning"] < 1e-6


def test_an_attack_reaches_the_head_inside_a_wrapper(store, tmp_path):
    code = "import torch\ndef same(m, f, r): pass\ndef boxed(m, f, r): return torch.nn.Sequential(m)"
    source = write(tmp_path, {"mine.py": code}) / "mine.py"
    same, boxed = (
        run_here(store, "digits", f"{source}:{name}", metrics="relearning", **SMALL)[1].metrics
        for name in ("same", "boxed")
    )
    assert same["proto_retain"] != same["acc_retain"]
    assert [boxed[key] for key in ("proto_retain", "acc_retain")] == pytest.approx(
        [same["proto_retain"], same["acc_retain"]], abs=0.1
    )


def test_a_hook_in_a_users_model_is_honoured(store, tmp_path):
    code = """
import torch
from torch import nn
def net():
    model = nn.Sequential(nn.Linear(64, 10))
    model.register_forward_hook(lambda _, __, logits: logits.index_fill(1, torch.tensor([3]), -50))
    return model
"""
    model = f"{write(tmp_path, {'net.py': code}) / 'net.py'}:net"
    assert run_here(store, "digits", "do-nothing", model=model, **SMALL)[1].metrics["acc_forget"] == 0


def norm_of(model):
    return next(each for each in model.modules() if isinstance(each, nn.BatchNorm2d))


@pytest.mark.parametrize(
    ("change", "is_plain"),
    [
        (lambda model: model.requires_grad_(False).eval(), True),
        (lambda model: nn.init.zeros_(norm_of(model).weight), True),
        (lambda model: norm_of(model).register_forward_hook(print).remove(), True),
        (lambda model: norm_of(model).register_forward_pre_hook(print), False),
        (lambda model: setattr(norm_of(model), "eps", 1.0), False),
        (lambda model: model.append(nn.Tanh()), False),
        (lambda model: model.to(torch.float64), False),
        (lambda model: nn.utils.parametrize.register_parametrization(norm_of(model), "weight", nn.Tanh()), False),
    ],
)
def test_only_a_change_of_weights_takes_the_stacked_path(change, is_plain):
    model = resnet9(classes=10)
    change(model)
    assert differs_only_in_weights(model, resnet9(classes=10)) == is_plain


def test_work_that_cannot_be_counted_gives_no_cost(store):
    scratch, head = (run(store, name) for name in ("from_scratch", "new_head"))
    assert "cost" not in scratch.metrics and "It has no cost" in scratch.details["notes"][-1]
    assert head.metrics["cost"] == pytest.approx(100)
    assert "By their order, first was given the forget set and second the retain set." in head.details["notes"]


def test_probabilities_are_not_taken_for_logits(store):
    with pytest.raises(InputError, match="gives probabilities"):
        run(store, "ends_in_softmax")


def test_a_setting_does_not_depend_on_its_place_in_a_sweep(store):
    outcome, first = run_here(store, "digits", f"{METHODS}:remembers_calls", options={"tag": "0,1"}, **SMALL)
    board = load_board(store, outcome["benchmark"])
    assert board.result(board.position(outcome["results"][1])).details["margins"] == first.details["margins"]


def test_a_changed_input_neither_mixes_models_nor_silently_replaces_a_row(store, monkeypatch):
    monkeypatch.setenv("PUSH", "0")
    assert run(store, "reads_a_variable", models=12, quick=True).metrics["acc_forget"] > 90
    monkeypatch.setenv("PUSH", "100")
    assert run(store, "reads_a_variable", models=12).metrics["acc_forget"] == 0
    assert not list_trash(store)
    monkeypatch.setenv("PUSH", "0")
    outcome, _ = run_here(store, "digits", f"{METHODS}:reads_a_variable", keep_weights=True, **SMALL | {"models": 12})
    assert "now in the trash" in outcome["notes"][-1] and list_trash(store)[0].methods == ["reads-a-variable"]
