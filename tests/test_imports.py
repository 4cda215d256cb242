import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import grimp
import pytest

from tests.helpers import ROOT, cli_command

PACKAGES = ("engine", "store", "tui", "unlearn_tui")


def imported_by(script):
    script += "\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split())


def everything_in(package, skip="never"):
    names = (".".join(path.relative_to(ROOT).with_suffix("").parts) for path in (ROOT / package).rglob("*.py"))
    return "\n".join(f"import {name.removesuffix('.__init__')}" for name in names if not name.startswith(skip))


def test_the_dashboard_and_the_store_never_import_torch():
    assert "torch" not in imported_by(everything_in("tui") + "\n" + everything_in("store"))


def test_the_engine_needs_only_torch_and_numpy():
    others = {"store", "duckdb", "polars", "textual", "safetensors", "filelock", "sklearn", "PIL", "pyarrow"}
    script = everything_in("engine", skip=("engine.jobs", "engine.scoring.files"))
    assert not others & imported_by(script)


@pytest.mark.parametrize(
    ("arguments", "also_not"),
    [
        ("--help", {"duckdb", "polars", "numpy"}),
        ("benchmarks", {"polars", "numpy"}),
        ("rank muse", {"numpy", "pyarrow"}),
        ("jobs", {"polars"}),
        ("methods", {"polars"}),
        ("cache", {"duckdb", "polars", "numpy"}),
    ],
)
def test_quick_commands_import_neither_torch_nor_textual(request, arguments, also_not):
    """Even on a fresh machine; but there `methods` asks a subprocess that does, so it gets a store in use."""
    if arguments == "methods":
        request.getfixturevalue("store")
    command = cli_command(arguments, {"PYTHONPROFILEIMPORTTIME": "1"})
    log = subprocess.run(**command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in modules and not {"torch", "textual", *also_not} & modules


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 200


def test_no_two_classes_share_a_name():
    sources = (path.read_text() for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class ([A-Z]\w*)", source, re.M))
    assert len(names) > 100 and not [name for name, count in names.items() if count > 1]


def test_a_familys_rules_need_no_torch():
    script = "from engine.config.families import *\nassert len([rules_of(each) for each in families()]) >= 3"
    assert "torch" not in imported_by(script)
