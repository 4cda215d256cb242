"""Classifiers' methods in the forms of the NeurIPS 2023 kit and of Unlearn-Saliency."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from engine.config.request import make_request
from engine.errors import InputError
from engine.jobs.rerun import draft_of
from tests.engine.classifier.kit import CATALOG, DIGITS, run_here, write
from tui.cli import app, evaluate

SMALL = {"models": 2, "train_epochs": 3}
KIT = """
import json, torch
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

def unlearning(net, retain, forget, validation):
    own = torch.utils.data.DataLoader(validation.dataset, 1000)
    seen = [len(each.dataset) for each in (retain, forget)]
    seen.append(sorted(label for sample in validation for label in sample["age_group"].tolist()))
    seen.append(next(iter(own))["image"].to(DEVICE).sum().item())
    json.dump(seen, open("seen", "w"))
"""
REPOSITORY = {
    "utils.py": "def sign(args): return -1 if args.ascend else 1\ndef load(args): return args.folder",
    "unlearn/__init__.py": "from .push import push",
    "unlearn/loop.py": """
import torch
def each_epoch(step):
    def whole(loaders, net, loss, args, mask=None, **more):
        optimizer = torch.optim.SGD(net.parameters(), args.rate)
        for epoch in map(int, args.schedule.split(",")):
            step(loaders, net, loss, optimizer, epoch, args, mask, **more)
    return whole
""",
    "unlearn/push.py": """
import copy, json, utils
from .loop import each_epoch

@each_epoch
def push(data_loaders, model, criterion, optimizer, epoch, args, mask=None, scale=1):
    for image, target in data_loaders["forget"]:
        optimizer.zero_grad()
        (utils.sign(args) * criterion(model.cuda()(image.cuda()), target.cuda())).backward()
        optimizer.step()
    seen = {name: value for name, value in vars(copy.deepcopy(args)).items() if name not in ("seed", "device")}
    shape = data_loaders["forget"].dataset.targets.shape
    json.dump([seen, mask, scale, getattr(args, "absent", 7), shape], open("seen", "w"))
    return 99.0

def peek(data_loaders, model, criterion, args):
    assert len(data_loaders["val"].dataset) == len(data_loaders["test"].dataset)
""",
}
PUSH = "unlearn/push.py:push"
ARGS = {"rate": "1e-1", "ascend": "true", "schedule": "'1,2'"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", REPOSITORY | {"kit.py": KIT}))


def seen():
    return json.loads(Path("seen").read_text())


def test_the_kits_function_gets_the_scored_validation_set_and_its_row_says_so(store):
    _, result = run_here(store, "digits", "kit.py:unlearning", **SMALL)
    train, val = DIGITS.load()
    forgotten = int((train.labels == 3).sum())
    expected = [len(train) - forgotten, forgotten, sorted(val.labels.tolist()), pytest.approx(val.inputs.sum().item())]
    assert seen() == expected
    assert "validation set, which is also scored" in result.details["notes"][-1]


def test_a_decorated_method_of_loaders_and_args(store):
    options = ARGS | {"scale": "2", "sizes": "[1, 2]", "batch-size": "32", "unset": ""}
    _, result = run_here(store, "digits", PUSH, options=options, **SMALL)
    args = {"rate": 0.1, "ascend": True, "schedule": "1,2", "sizes": [1, 2], "scale": 2}
    assert seen() == [
        args | {"batch_size": 32, "num_classes": 10},
        None,
        2,
        7,
        [int((DIGITS.load()[0].labels == 3).sum())],
    ]
    assert result.metrics["acc_forget"] < 10 and result.config["rate"] == 0.1
    assert result.details["notes"][-1] == "Its code never names sizes, so setting that may have done nothing."
    assert not any("validation" in note for note in result.details["notes"])
    draft = draft_of(CATALOG, result)
    again = make_request(CATALOG, "digits", draft.method, options=draft.options)
    assert again.grid == make_request(CATALOG, "digits", PUSH, options=options).grid


def test_reading_the_validation_loader_of_a_dict_is_noted(store):
    assert "also scored" in run_here(store, "digits", "unlearn/push.py:peek", **SMALL)[1].details["notes"][-1]


def test_an_attribute_that_is_not_set_is_named_with_the_others_that_are_read(store):
    with pytest.raises(InputError, match=r"args\.rate, .* --set rate=VALUE\.\nIts code may also read ascend\.$"):
        run_here(store, "digits", PUSH, options={"schedule": "1"}, **SMALL)


def test_run_takes_a_list_for_args_as_text(monkeypatch):
    launched = []
    monkeypatch.setattr(evaluate, "_catalog", lambda: CATALOG)
    monkeypatch.setattr(evaluate, "_launch", lambda request, *_, **__: launched.append(request))
    CliRunner().invoke(app, ["run", "digits", "--method", PUSH, "--set", "schedule=91,136"], catch_exceptions=False)
    assert launched[0].grid["schedule"] == ["'91,136'"]


def test_args_are_swept_like_any_option():
    request = make_request(CATALOG, "digits", PUSH, options={"rate": "1,0.5", "schedule": "'1,2','3'"})
    assert (request.grid["rate"], request.grid["schedule"]) == ([1, 0.5], ["'1,2'", "'3'"])
    with pytest.raises(InputError, match="Use --seed"):
        make_request(CATALOG, "digits", PUSH, options={"seed": "1"})
