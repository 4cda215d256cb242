"""A bundle is known by its content, and importing one never removes or mixes results."""

import shutil
from dataclasses import replace
from itertools import count

import pytest

from store.db import trash
from store.db.benchmarks import list_benchmarks
from store.db.database import Store
from store.db.results import BenchmarkInfo, save_benchmark, save_results
from store.export.bundle import write_bundle
from store.importing.options import Options
from store.metrics import KNOWN
from store.ranking.board import load_board
from tests.helpers import result
from tui.transfer.steps import carry_out, prepare


def measure(store, name, fingerprint, **kloms):
    source = "measured" if fingerprint else "imported"
    with store.write() as connection:
        save_benchmark(connection, BenchmarkInfo(name, name, source, "", fingerprint), [KNOWN["klom"]])
        rows = [replace(result(method, klom=value), source=source) for method, value in kloms.items()]
        save_results(connection, name, rows)


@pytest.fixture
def export(new_home, tmp_path):
    """Writes a benchmark from a store of its own, by default always under one file name."""
    numbers = count()

    def export(name, fingerprint, file="results.unlearn", **kloms):
        theirs = Store(shutil.copytree(new_home, tmp_path / f"theirs-{next(numbers)}"))
        measure(theirs, name, fingerprint, **kloms)
        write_bundle(theirs, name, tmp_path / file)
        return tmp_path / file

    return export


def bring(store, *paths, benchmark=None):
    plan = prepare(store, paths, Options(), benchmark)
    return [each.change for each in carry_out(store, plan)] + [str(each.problem) for each in plan.refused]


def held(store):
    own = [each.id for each in list_benchmarks(store) if each.source != "reported"]
    return {name: {each.method: each.metrics["klom"] for each in load_board(store, name).all_results()} for name in own}


@pytest.mark.parametrize(
    ("first", "second", "goes_to"),
    [
        (("x", "aaaaaa"), ("y", "bbbbbb"), "y"),
        (("x", "aaaaaa"), ("x", "bbbbbb"), "x~bbbbbb"),
        (("x", None), ("x", None), "x-2"),
        (("x", "aaaaaa"), ("x", None), "x-2"),
    ],
)
def test_another_bundle_under_a_used_file_name_stays_apart(store, export, first, second, goes_to):
    bring(store, export(*first, ga=1))
    assert bring(store, export(*second, npo=2)) == ["added"]
    assert held(store) == {"x": {"ga": 1}, goes_to: {"npo": 2}}


@pytest.mark.parametrize("fingerprints", [("aaaaaa", "bbbbbb"), (None, None)])
def test_bundles_of_one_command_stay_apart(store, export, fingerprints):
    paths = export("x", fingerprints[0], "1.unlearn", ga=1), export("x", fingerprints[1], "2.unlearn", npo=2)
    assert bring(store, *paths) == ["added", "added"]
    assert list(held(store).values()) == [{"ga": 1}, {"npo": 2}]


def test_exports_of_one_benchmark_add_to_it_and_to_local_results(store, export):
    measure(store, "x", "f", mine=9)
    bring(store, export("x", "f", ga=1, ft=3))
    bring(store, export("x", "f", ga=1, npo=2))
    joined = {"x": {"mine": 9, "ga": 1, "ft": 3, "npo": 2}}
    assert held(store) == joined
    assert bring(store, export("x", "f", ga=5)) + bring(store, export("x", "f", ga=5)) == ["added", "unchanged"]
    assert held(store) == joined | {"x-2": {"ga": 5}}


def test_a_run_made_in_both_stores_does_not_keep_them_apart(store, new_home, tmp_path):
    theirs = Store(shutil.copytree(new_home, tmp_path / "theirs"))
    for where, seconds, own in ((store, 1.0, "mine"), (theirs, 2.0, "npo")):
        measure(where, "x", "f", **{own: 9})
        shared = replace(result("ga", klom=1, seconds=seconds), source="measured", details={"hardware": own})
        with where.write() as connection:
            save_benchmark(connection, BenchmarkInfo("x", "x", "measured", "", "f"), [KNOWN["klom"], KNOWN["seconds"]])
            save_results(connection, "x", [shared])
    write_bundle(theirs, "x", tmp_path / "x.unlearn")
    assert bring(store, tmp_path / "x.unlearn") == ["added"]
    assert held(store) == {"x": {"mine": 9, "ga": 1, "npo": 9}}
    [kept] = [each for each in load_board(store, "x").all_results() if each.method == "ga"]
    assert kept.details["hardware"] == "mine"


def test_a_named_benchmark_takes_later_exports_and_refuses_other_measurements(store, export):
    bring(store, export("x", "f", ga=1), benchmark="theirs")
    assert bring(store, export("x", "f", "renamed.unlearn", ga=1)) == ["unchanged"]
    assert bring(store, export("x", "f", npo=2), benchmark="theirs") == ["added"]
    assert "another task or forget set" in bring(store, export("x", "g", ft=3), benchmark="theirs")[0]
    assert "would overwrite ga" in bring(store, export("x", "f", ga=7), benchmark="theirs")[0]
    measure(store, "local", "h", mine=9)
    assert "another task or forget set" in bring(store, export("x", "g", ft=3), benchmark="local")[0]
    assert held(store) == {"theirs": {"ga": 1, "npo": 2}, "local": {"mine": 9}}


def test_deleted_results_come_back_and_are_not_mixed_with_a_strangers(store, export):
    bring(store, first := export("x", None, "1.unlearn", ga=1))
    trash.delete(store, "x")
    bring(store, export("x", None, npo=2))
    bring(store, first)
    assert held(store) == {"x": {"ga": 1}, "x-2": {"npo": 2}}


def test_a_table_beside_a_bundle_of_its_earlier_rows_gets_ids_of_its_own(store, tmp_path):
    (table := tmp_path / "study.csv").write_text("method,klom\nga,1\n")
    bring(store, table)
    write_bundle(store, "study", tmp_path / "backup.unlearn")
    bring(store, tmp_path / "backup.unlearn", benchmark="restored")
    table.write_text("method,klom\nga,2\n")
    bring(store, table, benchmark="restored")
    board = load_board(store, "restored")
    assert board.frame["id"].n_unique() == 2 and board.values("klom").to_list() == [1, 2]


def test_a_table_that_shares_nothing_with_the_one_before_is_no_correction(store, tmp_path):
    table = tmp_path / "study.csv"
    for rows in ("ga,1.5", "renamed,1.5", "renamed,2.5", "npo,3.5", "npo,4.5"):
        table.write_text(f"method,klom\n{rows}\n")
        bring(store, table)
    assert held(store) == {"study": {"renamed": 2.5}, "study-2": {"npo": 4.5}}
