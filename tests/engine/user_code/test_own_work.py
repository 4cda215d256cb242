"""A user's own methods, models and data."""

import codecs
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from engine.config.request import make_request
from engine.config.snapshot import take_snapshot
from engine.config.source import Source
from engine.errors import InputError
from engine.jobs import queue, registry
from engine.jobs.catalog import load_catalog
from engine.jobs.execution.executor import Executor
from engine.jobs.rerun import promotion
from engine.user_code.importer import SnapshotImporter
from store.ranking.board import load_board
from tests.engine.classifier.kit import CATALOG, CPU, carry_out, run_here, write
from tests.engine.user_code.docs import PAGE, documented_files
from tests.helpers import cli_json, run_cli
from tests.jobs import finish, results_of

SMALL = {"models": 3, "train_epochs": 3}
SCALE = """
import engine

def scale(model, forget, retain):
    from tools.numbers import one
    for weight in model.parameters():
        weight.data *= engine.FACTOR * one()
"""
PROJECT = {"mine.py": SCALE, "engine.py": "FACTOR = 1", "tools/numbers.py": "def one(): return 1", "unused.py": ""}
NET = "from torch import nn\ndef net(): return {}"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "my project", PROJECT))
    return Path.cwd()


def call(text="mine.py:f"):
    with SnapshotImporter() as importer:
        return importer.load(take_snapshot(Source.parse(text)))()


def test_the_examples_in_the_docs_run(store, project):
    page = PAGE.read_text()
    write(project, documented_files())
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        run_cli(shlex.split(line)[1:], cwd=project)
    ranked = {
        each["id"]: cli_json(["rank", each["id"]]) for each in cli_json("benchmarks") if each["source"] == "measured"
    }
    assert sorted(ranked) == [
        "custom+blobs+Net+epochs=3/class:2",
        "digits+Net+epochs=3+lr=0.05/class:3",
        "digits/class:3",
    ]
    for rows in ranked.values():
        (original,), methods = ([row for row in rows if row["role"] == role] for role in ("original", "method"))
        assert original["metrics"]["acc_val"] > 60
        assert min(row["metrics"]["acc_forget"] for row in methods) < original["metrics"]["acc_forget"]
    assert {row["fidelity"] for row in ranked["digits/class:3"] if row["role"] == "method"} == {"own"}


def test_a_job_runs_the_code_as_launched_and_an_edit_is_a_new_version(store, catalog, project):
    def launch():
        return queue.submit(store, catalog, make_request(catalog, "digits", "mine.py:scale", **SMALL))

    first = launch()
    write(project, {"engine.py": "FACTOR = 0"})
    second = launch()
    write(project, {"mine.py": SCALE.replace("engine.FACTOR", "1 / 0")})
    third = launch()
    (project / "mine.py").unlink()
    (kept,), (zeroed,) = (results_of(store, finish(store, each)) for each in (first, second))
    assert kept.metrics["acc_val"] > 80 and zeroed.metrics["acc_val"] < 20
    assert kept.method == zeroed.method == "scale" and kept.config["code_version"] != zeroed.config["code_version"]
    assert finish(store, third, "failed").error == "ZeroDivisionError: division by zero (mine.py, line 7)"
    assert len(load_board(store, "digits+epochs=3/class:3")) == 4


def test_the_version_follows_the_imports_and_nothing_else(project, tmp_path):
    def version(folder=project):
        return take_snapshot(Source(folder / "mine.py", "scale")).version

    first = version()
    write(project, {"unused.py": "x = 1"})
    assert version() == first == version(write(tmp_path / "moved", PROJECT))
    write(project, {"tools/numbers.py": "def one(): return 2"})
    assert version() != first


@pytest.mark.parametrize(
    ("files", "text"),
    [
        (
            {
                "mine.py": "from engine.core import X\ndef f(): return X",
                "engine/__init__.py": "",
                "engine/core.py": "X = 7",
            },
            "mine.py:f",
        ),
        (
            {
                "a/__init__.py": "X = 7",
                "a/b/__init__.py": "",
                "a/b/c.py": "from .. import X\nfrom . import d\ndef f(): return X + d.Y",
                "a/b/d.py": "Y = 0",
            },
            "a/b/c.py:f",
        ),
        (
            {"sub/my-file.v2.py": "import store.x as y\ndef f(): return y.X", "store/x.py": "X = 7"},
            "sub/my-file.v2.py:f",
        ),
        (
            {"mine.py": "import importlib\ndef f(): return importlib.import_module('pl' + 'ug').X", "plug.py": "X = 7"},
            "mine.py:f",
        ),
        (
            {
                "mine.py": "from pathlib import Path\ndef f(): return int(Path(__file__).with_name('n').read_text())",
                "n": "7",
            },
            "mine.py:f",
        ),
        (
            {
                "mine.py": "\ufeffimport dataclasses, pickle\r\n@dataclasses.dataclass\r\nclass A:\r\n x: 'int'\r\n"
                "def f(): return pickle.loads(pickle.dumps(A(7))).x\r\nif __name__ == '__main__': 1/0"
            },
            "mine.py:f",
        ),
    ],
)
def test_local_imports_work_and_leave_nothing_behind(project, files, text):
    write(project, files)
    codecs.lookup("utf-8-sig")  # Python imports a codec when a file first needs it.
    ours, before = sys.modules["engine"], set(sys.modules)
    assert call(text) == 7
    assert sys.modules["engine"] is ours and set(sys.modules) == before


def test_code_on_the_python_path_is_part_of_the_snapshot(project, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write(tmp_path / "lab", {"lab_tools.py": "X = 1"}))
    write(project, {"mine.py": "import lab_tools, numpy\ndef f(): return lab_tools.X"})
    assert take_snapshot(Source.parse("mine.py:f")).modules.keys() == {"mine", "lab_tools"} and call() == 1
    write(tmp_path / "lab", {"lab_tools.py": "X = 2"})
    assert call() == 2


def test_code_that_would_have_no_version_is_refused(project, tmp_path):
    hidden = write(tmp_path / "hidden", {"far.py": "X = 1"})
    write(project, {"mine.py": f"import sys\nsys.path.append({str(hidden)!r})\nimport far\ndef f(): pass"})
    with pytest.raises(InputError, match=r"far\.py, which was not found at launch"):
        call()
    assert str(hidden) not in sys.path


def test_keyword_arguments_become_options(store, project):
    code = """
import json, torch
RATE = 0.5
def f(model, forget, retain, T=4, lr: float = 1, flag=False, name="a,b", betas=(1, 2), clip=None,
      rate=RATE, *, seed, device="cuda"):
    inputs, labels = next(iter(retain))
    again = torch.utils.data.DataLoader(forget.dataset, 1000)
    seen = [T, lr, flag, name, betas, clip, rate, str(device), len(inputs), len(forget)]
    seen.append(next(iter(again))[1].unique().tolist())
    print(json.dumps([seen, seed, torch.rand(1).item(), labels.tolist()]), file=open("calls", "a"))
"""
    write(project, {"mine.py": code})
    options = {"t": "5", "lr": "0.1", "flag": "yes", "betas": "(3, 4)", "clip": "2.5", "batch-size": "100"}
    for _ in range(2):
        run_here(store, "digits", "mine.py:f", options=options, again=True, **SMALL)
    calls = [json.loads(line) for line in Path("calls").read_text().splitlines()]
    assert calls[0][0] == [5, 0.1, True, "a,b", [3, 4], 2.5, 0.5, "cpu", 100, 2, [3]]
    assert calls[:3] == calls[3:] and all(len({str(each[part]) for each in calls}) == 3 for part in (1, 2, 3))
    assert make_request(CATALOG, "digits", "mine.py:f", options={"betas": "(1, 2),(3, 4)"}).grid["betas"] == [
        "(1, 2)",
        "(3, 4)",
    ]


def test_cost_counts_the_model_and_its_copies(store, project):
    code = """
import copy, torch
def f(model, forget, retain):
    teacher = copy.deepcopy(model)
    for inputs, _ in retain:
        model(inputs)
        with torch.no_grad():
            teacher(inputs)
"""
    write(project, {"mine.py": code})
    assert run_here(store, "digits", "mine.py:f", **SMALL)[1].metrics["cost"] == pytest.approx(100 * 4 / 9)


@pytest.mark.parametrize(
    ("code", "text", "message"),
    [
        ("", "absent.py:f", "There is no file"),
        ("", "mine.py", "Name a file and a function"),
        ("def forget(a, b, c): pass", "mine.py:forgett", "Did you mean forget"),
        ("x = 1\ndef f(:", "mine.py:f", r"mine\.py, line 2"),
        ("def f(model): pass", "mine.py:f", "forget_loader, retain_loader"),
        ("def f(model, loader): pass", "mine.py:f", "the name loader does not tell which"),
        ("def f(a, b, c, lr): pass", "mine.py:f", "lr has none"),
        ("def f(a, b, c): return 0.5", "mine.py:f", "returned a float"),
        ("def f(a, b, c): return a[:1]", "mine.py:f", r"logits of shape \(2, 10\) here, not \(2, 64\)"),
        ("def f(a, b, c): return a[:1].state_dict()", "mine.py:f", r"lacks 2\.weight"),
        ("def f(a, b, lr=0.1): pass", "mine.py:f", "option lr in the place of"),
        ("def f(model, forget, forget_test_loader): pass", "mine.py:f", "only validation data is the whole set"),
        ("def f(model, forget, retain, eval_every): pass", "mine.py:f", "eval_every has none"),
        ("def f(model, tokenizer, forget, retain): pass", "mine.py:f", "tokenizer, which the digits task cannot"),
        ("def f(model, forget_batch, retain_batch): pass", "mine.py:f", "forget_batch, which the digits task cannot"),
        ("def f(model, forget_a, forget_b): pass", "mine.py:f", "Two arguments of f are named like the forget"),
        ("import absent\ndef f(a, b, c): pass", "mine.py:f", r"No module named 'absent' \(mine\.py, line 1\)"),
    ],
)
def test_bad_methods(store, project, code, text, message):
    write(project, {"mine.py": code})
    with pytest.raises(InputError, match=message):
        run_here(store, "digits", text, **SMALL)


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        ("3", "delete", "must return an nn.Module"),
        ("nn.Linear(63, 10)", "delete", r"does not take inputs of shape \(64,\)"),
        ("nn.Linear(64, 9)", "delete", r"logits of shape \(2, 10\), not \(2, 9\)"),
        ("nn.Sequential(nn.Unflatten(1, (64, 1)), nn.Conv1d(64, 10, 1), nn.Flatten())", "fisher", "last nn.Linear"),
    ],
)
def test_bad_models_are_refused_before_training(store, project, model, method, message):
    write(project, {"net.py": NET.format(model)})
    with pytest.raises(InputError, match=message):
        run_here(store, "digits", method, model="net.py:net", **SMALL)
    assert not list(store.home.glob("cache/ensembles/*/originals/*/*.safetensors"))


def test_bad_data_functions(store, project):
    write(
        project,
        {
            "data.py": "import torch\ndef one(): return torch.zeros(9, 3)\n"
            "def flat(): return [(torch.rand(9, 3), torch.arange(9) % 3)] * 2"
        },
    )
    for function, message in [("one", r"must return \(train, validation\)"), ("flat", "Give your own with --model")]:
        with pytest.raises(InputError, match=message):
            run_here(store, "custom", "delete", data=f"data.py:{function}")


def test_a_warm_executor_sees_an_edited_model(store, project):
    executor, benchmarks = Executor(store, CPU), []
    for width in (8, 8, 9):
        write(
            project,
            {
                "net.py": "from sizes import WIDTH\n"
                + NET.format("nn.Sequential(nn.Linear(64, WIDTH), nn.Linear(WIDTH, 10))"),
                "sizes.py": f"WIDTH = {width}",
            },
        )
        benchmarks.append(
            run_here(store, "digits", "ssd", model="net.py:net", executor=executor, **SMALL)[0]["benchmark"]
        )
    assert benchmarks[0] == benchmarks[1] != benchmarks[2]


def test_dropout_batch_norm_and_tied_weights_do_not_depend_on_the_group(store, project):
    model = "nn.Sequential(tied := nn.Linear(64, 64), nn.Dropout(0.5), nn.BatchNorm1d(64), tied, nn.Linear(64, 10))"
    write(project, {"net.py": NET.format(model)})
    kept = []
    for size in (1, 3):
        options = {"model": "net.py:net", "group_size": size, "train_lr": 0.01, "keep_weights": True, "again": True}
        _, result = run_here(
            store, "digits", "finetune", options={"lr": 0.01, "epochs": 1, "batch_size": 643}, **SMALL | options
        )
        kept.append(load_file(Path(result.details["weights"]) / "model_2.safetensors"))
        shutil.rmtree(store.home / "cache/ensembles")
    torch.testing.assert_close(*kept)
    assert torch.equal(kept[0]["0.weight"], kept[0]["3.weight"])


def test_registered_names(store, project):
    write(project, {"other.py": "def delete(a, b, c, lr=0.5): pass"})
    assert [
        registry.register(store, load_catalog(store), "method", text) for text in ("mine.py:scale", "other.py:delete")
    ] == ["scale", "other.delete"]
    catalog = load_catalog(store)
    assert (
        make_request(catalog, "digits", "other.delete").grid["lr"] == [0.5]
        and not make_request(catalog, "digits", "delete").code
    )
    _, estimate = run_here(store, "digits", "scale", catalog=catalog, quick=True, models=11, train_epochs=3)
    _, promoted = carry_out(store, promotion(store, catalog, "digits+epochs=3/class:3", estimate))
    assert promoted.id == estimate.id and "estimate" not in promoted.flags
    (project / "mine.py").unlink()
    with pytest.raises(InputError, match="There is no file"):
        make_request(load_catalog(store), "digits", "scale")
    registry.unregister(store, "scale")
    assert "scale" not in [method.name for method in load_catalog(store).methods]
