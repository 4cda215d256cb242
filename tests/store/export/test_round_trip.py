"""What is exported comes back."""

import json
import shutil
from dataclasses import replace
from itertools import count
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from store.db.database import Store
from store.db.margins import load_split, save_margins
from store.db.results import BenchmarkInfo, Result, save_benchmark, save_results, setting_text
from store.export.bundle import write_bundle
from store.export.formats import SUFFIXES, export_view
from store.importing.options import Options
from store.importing.plan import make_plan
from store.metrics import KNOWN, Direction, Kind, Metric
from store.ranking.board import Board, load_board
from store.ranking.table import Ranking, View
from tests.helpers import add_results, result
from tui.transfer.steps import carry_out, prepare

with_fixtures = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15, phases=[Phase.generate]
)
EXAMPLES = count()
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
ANY_TEXT = st.text(max_size=8)
# A table's cells lose their outer spaces, and cannot be empty.
CELL_TEXT = st.text("aZ09 ,;\"'=+-@|\\*_%#&{}$±↑é中\n\t", min_size=1, max_size=8).map(str.strip).filter(bool)


def results_of(text, keys):
    settings = st.one_of(st.booleans(), st.integers(-99, 99), NUMBERS, text)
    one = st.builds(
        Result,
        id=st.uuids().map(str),
        group=st.sampled_from(["", "a, b", "=1"]),
        method=text,
        role=st.sampled_from(["method", "original", "retrain"]),
        source=st.sampled_from(["imported", "measured"]),
        config=st.dictionaries(text, settings, max_size=3),
        metrics=st.dictionaries(st.sampled_from(keys), NUMBERS, min_size=1),
        flags=st.sampled_from([(), ("estimate",), ("diverged", "unreliable")]),
        details=st.just({}) | st.fixed_dictionaries({"notes": st.lists(ANY_TEXT, max_size=2)}),
    )
    return st.lists(one, min_size=1, max_size=5, unique_by=lambda each: each.id)


def everything(board: Board):
    return board.benchmark, board.metrics, board.group_metrics, [board.result(at) for at in range(len(board))]


def bring(store, path, benchmark=None):
    plan = prepare(store, [path], Options(), benchmark)
    outcomes = carry_out(store, plan)
    return outcomes[0] if outcomes else plan.items[0].problem


@pytest.fixture
def colleague(new_home, tmp_path):
    return Store(shutil.copytree(new_home, tmp_path / "colleague"))


@with_fixtures
@given(results=results_of(ANY_TEXT, ["a", "b"]), label=ANY_TEXT, way=st.sampled_from(Direction), target=NUMBERS)
def test_a_bundle_loses_nothing(store, colleague, tmp_path, results, label, way, target):
    name = f"task/{next(EXAMPLES)}"
    metrics = [Metric("b", label, "%", way, Kind.UTILITY, label, target, Direction.LOWER), Metric("a", "A")]
    with store.write() as connection:
        save_benchmark(
            connection,
            BenchmarkInfo(name, label, "measured", label, name),
            [*metrics, replace(metrics[0], only_group="=1")],
        )
        save_results(connection, name, results)
    write_bundle(store, name, path := tmp_path / f"{name}.unlearn")
    bring(colleague, path)
    assert everything(load_board(colleague, name)) == everything(load_board(store, name))


@with_fixtures
@given(results=results_of(CELL_TEXT, ["acc_forget", "verbmem_forget", "UA", "lr", "=x ↑", "method", "config.a"]))
def test_csv_and_json_bring_back_every_name_setting_and_digit(store, tmp_path, results):
    add_results(store, results, benchmark=(name := f"b{next(EXAMPLES)}"))
    ranking = Ranking(load_board(store, name), View())
    expected = [
        (
            *(row.result.group, row.result.method, row.result.role),
            " ".join(flag for flag in row.result.flags if flag != "collapsed"),
            {key: setting_text(value) for key, value in row.result.config.items()},
            row.result.metrics,
        )
        for row in ranking
    ]
    for form in ("csv", "json"):
        (path := tmp_path / f"view.{form}").write_text(export_view(ranking, form))
        [item] = make_plan([path], Options()).items
        assert item.problem is None
        [table] = item.tables
        assert expected == [
            (
                *fields,
                {key: cells[at] for key, cells in table.config.items() if cells[at] is not None},
                {each.metric.key: each.values[at] for each in table.metrics if each.values[at] is not None},
            )
            for at, fields in enumerate(table.rows.select("group", "method", "role", "flags").rows())
        ]


@pytest.mark.parametrize("form", ["md", "latex"])
def test_a_printed_table_comes_back_as_printed(store, tmp_path, form):
    results = [
        result("Retrain", role="retrain", acc_forget=0.5, privleak=0, drift=2.5e-9),
        result("a_b & 50% [x] | *y*", {"lr": 0.1, "tag": "two words"}, acc_forget=0.25, privleak=-3.5, drift=1),
        result(
            "FT",
            {"lr": 1e-05, "tag": "b"},
            details={"deviations": {"drift": 0.5}},
            flags=("unreliable",),
            acc_forget=1,
            drift=3,
        ),
    ]
    metrics = [KNOWN["acc_forget"], KNOWN["privleak"], Metric("drift", "drift", "ms", Direction.NEAREST, target=2)]
    add_results(store, results, metrics)
    (path := tmp_path / f"view{SUFFIXES[form]}").write_text(
        export_view(Ranking(load_board(store, "mine"), View()), form)
    )
    _, found_metrics, _, found = everything(load_board(store, bring(store, path).item.benchmark))
    assert [(each.method, each.role, each.config, each.metrics, each.flags) for each in found] == [
        (each.method, each.role, each.config, each.metrics, each.flags) for each in results
    ]
    assert found[2].details["deviations"] == {"drift": 0.5}
    assert [each.heading for each in found_metrics.values()] == [each.heading for each in metrics]


@pytest.fixture
def shared(store, tmp_path):
    """A bundle of a measured result with margins."""
    name = save_margins(store, {"forget/margins": np.arange(6.0).reshape(2, 3)})
    measure(store, 1.0, {"margins": name, "oracle_margins": name})
    write_bundle(store, "digits/x", tmp_path / "x.unlearn")
    return tmp_path / "x.unlearn"


def measure(store, klom, details=None):
    with store.write() as connection:
        save_benchmark(connection, BenchmarkInfo("digits/x", "digits x", "measured", "", "f"), [KNOWN["klom"]])
        save_results(connection, "digits/x", [replace(result("GA", details=details, klom=klom), source="measured")])


def test_margins_travel_and_a_bundle_counts_once(store, colleague, shared):
    assert [bring(each, shared).change for each in (colleague, colleague, store)] == ["added", "unchanged", "unchanged"]
    name = load_board(colleague, "digits/x").result(0).details["margins"]
    assert load_split(colleague, name, "forget")["margins"].tolist() == [[0, 1, 2], [3, 4, 5]]
    measure(store, 2.0)
    write_bundle(store, "digits/x", shared)
    assert bring(colleague, shared).item.benchmark == "digits/x-2"
    assert [load_board(colleague, name).values("klom")[0] for name in ("digits/x", "digits/x-2")] == [1.0, 2.0]


def test_a_bundle_never_overwrites_a_colleagues_own_result(colleague, shared):
    measure(colleague, 5.0)
    assert "would overwrite GA" in str(bring(colleague, shared, "digits/x"))
    assert bring(colleague, shared).item.benchmark == "digits/x-2"
    assert [load_board(colleague, name).values("klom")[0] for name in ("digits/x", "digits/x-2")] == [5.0, 1.0]


def test_published_results_are_not_doubled(store, colleague, tmp_path):
    add_results(store, [result("mine", verbmem_forget=3)], benchmark="muse")
    write_bundle(store, "muse", path := tmp_path / "muse.zip")
    bring(colleague, path)
    assert everything(load_board(colleague, "muse")) == everything(load_board(store, "muse"))
    bring(colleague, path, "theirs")
    assert set(load_board(colleague, "theirs").frame["source"]) == {"imported"}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda name, content: content + b"x" * name.startswith("margins"), "is not what was exported"),
        (lambda name, content: content.replace(b'"klom": 1.0', b'"klom": 1e999'), "finite number"),
        (lambda name, content: content.replace(b'"version": 1', b'"version": 2'), "Upgrade"),
        (lambda name, content: json.dumps([]), "damaged"),
    ],
)
def test_a_damaged_bundle_is_refused_whole(colleague, shared, tmp_path, damage, cause):
    with ZipFile(shared) as good, ZipFile(tmp_path / "bad.unlearn", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, damage(name, good.read(name)))
    assert cause in str(bring(colleague, tmp_path / "bad.unlearn"))
    with colleague.read() as connection:
        assert not connection.execute("FROM results WHERE source != 'reported'").fetchall()
