"""Each session is run as a REPL runs it: in a `__main__` of its own, with no source to be found."""

import ast
import sys
from types import ModuleType

import pytest

from engine.config.snapshot import take_snapshot
from engine.errors import InputError
from engine.user_code.importer import SnapshotImporter, one_line
from engine.user_code.interactive.saving import source_of

SESSION = """
import collections, dataclasses, enum, functools, typing, xml.dom.minidom
import numpy as np
import torch

RATE, UNUSED = 0.5, 1
NAMES = {"a", "b", "c"}
WEIGHTS, TEACHER = np.arange(3.0), torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
TEACHER.weight.fill_(2)
Pair = collections.namedtuple("Pair", "low high")

class Side(enum.Enum):
    LEFT = 4

@dataclasses.dataclass
class Settings(typing.Generic[typing.TypeVar("T")]):
    steps: int = 3

    @property
    def twice(self):
        return 2 * self.steps

class Scale(torch.nn.Module):
    def forward(self, x):
        return x * RATE

@functools.lru_cache
def factorial(n):
    return n * factorial(n - 1) if n else 1

def counter():
    count = 0
    def add():
        nonlocal count
        count += 1
    return add, lambda: count

add, total = counter()

@torch.no_grad()
def method(model, forget, retain, lr=RATE, loss=Scale()):
    add()
    try:
        keywords = dict(first=1)
    except KeyError:
        pass
    tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
    numbers = [factorial(Settings().twice), Side.LEFT.value, Pair(1, 2).high, total(), sum(each for each in WEIGHTS)]
    return [*numbers, loss(TEACHER(torch.ones(1))).item(), lr, tag in NAMES, keywords, torch.is_grad_enabled()]
"""


@pytest.fixture
def save(tmp_path, monkeypatch):
    def save(text, name="method"):
        main = ModuleType("__main__")
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "__main__", main)
            exec(compile(text, "<stdin>", "exec"), vars(main))
            return take_snapshot(source_of(eval(name, vars(main)), "method", tmp_path / "functions"))

    return save


def call(snapshot):
    with SnapshotImporter() as importer:
        return importer.load(snapshot)(None, None, None)


def test_a_function_arrives_with_all_that_it_uses(save):
    snapshot = save(SESSION)
    assert call(snapshot) == [720, 4, 2, 1, 3.0, 1.0, 0.5, True, {"first": 1}, False]
    assert ast.unparse(snapshot.definition().args) == "model, forget, retain, lr=0.5, loss=Scale"
    assert "xml.dom.minidom" in snapshot.imports()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5, 1", "0.25, 1"),
        ('"c"', '"d"'),
        ("arange(3.0)", "arange(4.0)"),
        ("fill_(2)", "fill_(3)"),
        ("LEFT = 4", "LEFT = 5"),
        ("int = 3", "int = 4"),
        ("2 * self", "2 + self"),
        ("x * RATE", "x / RATE"),
        ("else 1", "else 1.0"),
        ("count = 0", "count = 1"),
        ("first=1", "second=1"),
        ("no_grad", "enable_grad"),
        ("KeyError", "OSError"),
    ],
)
def test_the_version_follows_what_it_uses(save, old, new):
    assert save(SESSION.replace(old, new)).version != save(SESSION).version


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5, 1", "0.5, 2"),
        ('"a", "b", "c"', '"c", "b", "a"'),
        ("\nRATE", "\n\n# A comment\ndef other(): pass\nRATE"),
        ("    add()\n", '    """A docstring."""\n    add(\n    )\n'),
        ("Module):\n", 'Module):\n    """A docstring."""\n'),
        ("add, total =", "import copy; copy.copy(Settings()); factorial(3)\nadd, total ="),
    ],
)
def test_the_version_ignores_the_rest(save, old, new):
    assert old in SESSION
    assert save(SESSION.replace(old, new)).version == save(SESSION).version


def test_local_modules_are_copied_and_count_in_the_version(save, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    session = "def method(model, forget, retain):\n    from engine import RATE\n    return RATE"
    snapshots = []
    for rate in (1, 2):
        (tmp_path / "engine.py").write_text(f"RATE = {rate}")
        snapshots.append(save(session))
    assert list(map(call, snapshots)) == [1, 2] and snapshots[0].version != snapshots[1].version


def test_partials_lambdas_and_large_values(save):
    session = "import functools\nBIG = bytes(5 << 20)\ndef method(a, b, c, size): return size(BIG)"
    snapshot = save(session, "functools.partial(method, size=lambda x: len(x))")
    assert (snapshot.function, call(snapshot)) == ("method", 5 << 20)
    assert save("", "lambda a, b, c: 1").function == "unnamed"


def test_a_plain_decorator_hides_neither_the_name_nor_the_arguments(save):
    decorator = "def twice(inner): return lambda *given: 2 * inner(*given)"
    snapshot = save(f"{decorator}\n@twice\ndef method(a, b, c): return 4")
    assert (snapshot.function, ast.unparse(snapshot.definition().args), call(snapshot)) == ("method", "a, b, c", 8)


def test_a_librarys_function_is_named_and_not_copied(save):
    snapshot = save("from torch.nn.functional import cross_entropy", "cross_entropy")
    assert list(snapshot.modules) == ["interactive"] and "torch.nn.functional" in snapshot.imports()


def test_a_failure_names_the_line_in_the_session(save):
    with pytest.raises(ZeroDivisionError) as caught:
        call(save("def method(a, b, c):\n    1 / 0"))
    assert one_line(caught.value).endswith("(<stdin>, line 2)")


def test_a_value_that_cannot_be_sent_is_named(save):
    session = "import threading\nLOCK = threading.Lock()\ndef helper(): LOCK\ndef method(a, b, c): helper()"
    with pytest.raises(InputError, match="helper uses LOCK, which cannot be sent"):
        save(session)


def test_a_function_of_a_module_is_known_by_its_file(save, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "saved_elsewhere.py").write_text("def method(a, b, c): pass")
    assert save("from saved_elsewhere import method").source.path == tmp_path / "saved_elsewhere.py"
    del sys.modules["saved_elsewhere"]
