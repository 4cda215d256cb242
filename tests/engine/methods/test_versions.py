"""Built-in methods' versions, and the syntax digests that they and users' versions rest on."""

import ast
import json
import shutil
from dataclasses import replace

import pytest

from engine.config.syntax import syntax_digest
from engine.methods import methods, versions
from tests import versions as table
from tests.helpers import ROOT

ANSWERS = json.loads(table.ANSWERS.read_text())
PACKAGE = {
    "engine/__init__.py": "",
    "engine/mine.py": '''
from typing import Annotated
from torch import relu
from engine import shared
from engine.shared import Rate, Run, method

@method("reference")
def mine(run: Run, lr: Rate = 0.1):
    """Its paper."""
    from .shared import late
    return relu(shared.step(run, lr)) + late()
''',
    "engine/shared.py": """
WORDS = Path(__file__).with_name("words.txt")
SCALE = 2
Rate = Annotated[float, About("learning rate")]
class About: low = 0
class Models:
    def size(self): return 1
class Run:
    models: "Models"
def step(run, lr: float): return SCALE * lr
def late(): return WORDS
def unused(): return 3
def method(fidelity): return 4
""",
    "engine/words.txt": "cat",
}


def fingerprint(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return versions.Code(root).fingerprint("engine.mine", "mine")


def edited(old, new):
    assert any(old in text for text in PACKAGE.values())
    return {name: text.replace(old, new) for name, text in PACKAGE.items()}


def test_the_table_is_up_to_date():
    assert not table.stale(), "Run `make versions`."
    assert ANSWERS.keys() == table.fingerprints().keys()


@pytest.mark.parametrize("family", ["classifier", "language", "clip"])
def test_methods_give_their_known_answers(family):
    trials = [(name, trial) for name, each in ANSWERS.items() if name.startswith(family) for trial in each]
    wrong = {name for name, trial in trials if not table.error(name, trial) <= 1}
    assert trials and not wrong, "If that is meant, run `make versions CHANGED=1`."


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 2", "# Twice.\n\nSCALE = (\n  2\n)"),
        ("Its paper.", "Another paper."),
        ("learning rate", "the step's length"),
        ("low = 0", "low = 1"),
        ("lr: float", "lr: int"),
        ("lr: Rate = 0.1", "lr: float = 0.2"),
        ('"reference"', '"stand-in"'),
        ("return 3", "return 5"),
    ],
)
def test_what_cannot_change_a_result_keeps_the_fingerprint(tmp_path, old, new):
    assert fingerprint(tmp_path / "a", PACKAGE) == fingerprint(tmp_path / "b", edited(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ late()", "- late()"),
        ("SCALE * lr", "SCALE / lr"),
        ("SCALE = 2", "SCALE = 2.0"),
        ("return 1", "return 0"),
        ("return WORDS", "return None"),
        ("import relu", "import tanh as relu"),
        ("cat", "dog"),
    ],
)
def test_all_that_it_reaches_changes_the_fingerprint(tmp_path, old, new):
    assert fingerprint(tmp_path / "a", PACKAGE) != fingerprint(tmp_path / "b", edited(old, new))


def test_moving_files_keeps_the_fingerprint(tmp_path):
    moved = edited("from engine import shared\nfrom engine.shared", "from engine.a import shared\nfrom .a.shared")
    moved["engine/mine.py"] = moved["engine/mine.py"].replace("from .shared", "from engine.a.shared")
    moved |= {f"engine/a/{name}": moved.pop(f"engine/{name}") for name in ("shared.py", "words.txt")}
    assert fingerprint(tmp_path / "a", PACKAGE) == fingerprint(tmp_path / "b", moved | {"engine/a/__init__.py": ""})


def test_an_edit_to_shared_code_gives_new_versions_to_the_methods_that_use_it(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "engine", tmp_path / "engine", ignore=shutil.ignore_patterns("__pycache__"))
    [file] = [each for each in tmp_path.rglob("*.py") if "_DECAY_PER_EPOCH = 0.95" in each.read_text()]
    file.write_text(file.read_text().replace("_DECAY_PER_EPOCH = 0.95", "_DECAY_PER_EPOCH = 0.9"))
    before, code = methods(), versions.Code(tmp_path)
    monkeypatch.setattr(versions, "installed_code", lambda: code)
    changed = {
        key[1]
        for key, each in before.items()
        if versions.version_of("/".join(key), each.function.__module__, each.function.__name__) != each.info.version
    }
    assert changed == {"oracle-matching", "datamodel-matching"}


def test_a_refresh_carries_a_version_over_only_with_the_same_behaviour(tmp_path, monkeypatch):
    rows = json.loads(versions.TABLE.read_text())
    rows |= {"classifier/finetune": {"before": "old-1"}, "classifier/delete": {"before": "old-2"}}
    (tmp_path / "table").write_text(json.dumps(rows))
    known = methods()
    delete = known["classifier", "delete"]
    known["classifier", "delete"] = replace(
        delete,
        info=replace(delete.info, version="edited"),
        function=lambda run, lr, **more: delete.function(run, lr=1.1 * lr, **more),
    )
    now = {name: each for name, each in table.fingerprints().items() if name.endswith(("r/finetune", "r/delete"))}
    monkeypatch.setattr(table, "fingerprints", lambda: now)
    monkeypatch.setattr(table, "methods", lambda: known)
    monkeypatch.setattr(table, "ANSWERS", shutil.copy(table.ANSWERS, tmp_path / "answers"))
    monkeypatch.setattr(versions, "TABLE", tmp_path / "table")

    assert table.refresh(accept_changes=False) == table.stale() == ["classifier/delete"]
    assert table.refresh(accept_changes=True) == table.stale() == []
    rows = json.loads(versions.TABLE.read_text())
    assert rows["classifier/finetune"] == {now["classifier/finetune"]: "old-1"}
    assert rows["classifier/delete"][now["classifier/delete"]] != "old-2"


def test_a_syntax_digest_is_the_same_on_every_python():
    code = """x = f"{a:{w}.{p}f} {b=} {c!r:>{w}}" "z" f"{{{d:}}}" f"" """
    assert syntax_digest(ast.parse(code)) == "6309ea34c03845f4"


def test_different_code_has_different_digests():
    codes = ["a = 1", "a = True", "a = '1'", "a = b'1'", "a = 1, ", "a = [1]", "f(a)(b)", "f(a, b)", "f(a(b))"]
    codes += ["if a:\n b\n c", "if a:\n b\nc", "if a: b\nelse: c", "{**a, b: c}", "{b: a, **c}", "a[1:]", "a[:1]"]
    codes += ["def f(*, a=1, b): 0", "def f(*, a, b=1): 0", "a = ''", "a = None", "a = 0x" + "f" * 5000]
    assert len({syntax_digest(ast.parse(code)) for code in codes}) == len(codes)
