"""Importing again, importing corrections, and where files go."""

import numpy as np
import pytest

from store.db import trash
from store.db.benchmarks import list_benchmarks, set_direction
from store.errors import StoreError
from store.metrics import Direction

TABLE = "method,drift,RA\nGA,1.5,90\nFT,2.5,95\n"


def test_a_second_import_changes_nothing(write, bring):
    first, second = bring(write(TABLE)), bring(write(TABLE))
    assert (first.changes, second.changes) == (["added"], ["unchanged"])
    assert second.results == first.results


def test_a_corrected_file_replaces_its_own_rows_and_metrics(write, bring):
    bring(write("method,RA\nSCRUB,80\n", "other.csv"), benchmark="ours")
    bring(write(TABLE), benchmark="OURS")
    board = bring(write("method,RA\nGA,91\n"))
    assert [(each.method, each.metrics) for each in board.results] == [
        ("SCRUB", {"acc_retain": 80}),
        ("GA", {"acc_retain": 91}),
    ]
    assert (board.changes, list(board.metrics)) == (["replaced"], ["acc_retain"])


def test_a_faulty_correction_leaves_the_old_rows(write, bring):
    before = bring(write(TABLE))
    with pytest.raises(StoreError):
        bring(write(TABLE.replace("1.5", "7").replace("95", "9,5")))
    after = bring(write(TABLE))
    assert (after.changes, after.results) == (["unchanged"], before.results)


def test_a_copy_counts_once_and_a_moved_file_keeps_its_benchmark(write, bring):
    bring(path := write(TABLE))
    copy = write(TABLE, "copy.csv")
    assert bring(copy).changes == [f"a copy of {path}"]
    path.unlink()
    board = bring(copy)
    assert (board.benchmark.id, [each.details["file"] for each in board.results]) == ("study", [str(copy)] * 2)


def test_a_deleted_file_comes_back_and_undo_does_not_double_it(store, write, bring):
    board = bring(write(TABLE))
    token, _ = trash.delete(store, "study", [board.results[0].id])
    bring(write(TABLE))
    trash.undo(store, token)
    assert bring(write(TABLE)).results == board.results


def test_a_direction_set_by_the_user_outlasts_a_correction(store, write, bring):
    bring(write(TABLE))
    set_direction(store, "study", "drift", Direction.LOWER)
    assert bring(write(TABLE + "RL,3,70\n")).metrics["drift"].direction is Direction.LOWER
    assert bring(write(TABLE.replace("drift", "drift ↑"))).metrics["drift"].direction is Direction.HIGHER
    assert bring(write(TABLE), direction={"drift": "0.5"}).metrics["drift"].heading == "drift →0.5"


def test_unrelated_files_of_one_name_stay_apart(store, write, bring):
    paths = [write(TABLE.replace("90", str(at + 2)), f"{at}/muse.csv") for at in range(2)]
    assert [bring(path).benchmark.id for path in paths] == ["muse-2", "muse-3"]
    published = bring(paths[0], benchmark="muse")
    assert published.benchmark.source == "reported" and published.metric().key == "verbmem_forget"


def test_a_folder_of_runs_is_one_benchmark(store, write, bring):
    write("Notes on the runs.", "sweep/README.md")
    write('{"acc_retain": 80, "lr": 0.1}', "sweep/ga/metrics.json")
    board = bring(write('{"acc_retain": 80, "lr": 0.1}', "sweep/npo.json").parent)
    assert [each.method for each in board.results] == ["ga", "npo"]
    assert [each.id for each in list_benchmarks(store) if each.source == "imported"] == ["sweep"]


def test_stray_arrays_and_histories_in_a_folder_are_passed_over(write, bring):
    folder = write(TABLE, "runs/study.csv").parent
    write('{"loss": [3, 2, 1], "acc": [0.5]}', "runs/history.json")
    np.save(folder / "confusion.npy", np.eye(3))
    assert [each.method for each in bring(folder).results] == ["GA", "FT"]
    (folder / "confusion.npy").rename(folder / "ga_margins.npy")
    with pytest.raises(StoreError, match="oracles"):
        bring(folder)


@pytest.mark.parametrize(("other", "last"), [("b'\"; ü", "1.5"), ("DRIFT", "1.5"), ("gap", "")])
def test_a_long_table_keeps_its_names_and_gaps_beside_a_short_one(write, bring, other, last):
    quoted = other.replace('"', '""')
    rows = "".join(f"m{at % 2},{at},{at}.25,1.5\n" for at in range(2500))
    long = write(f'method,seed,drift,"{quoted}"\n{rows}m0,2500,0.75,{last}\n', "long.csv")
    results = bring(long, write(TABLE), benchmark="both", column={other: "metric"}).results
    assert (results[7].config, results[7].metrics) == ({"seed": 7}, {"drift": 7.25, other: 1.5})
    assert results[2500].metrics == {"drift": 0.75} | ({other: 1.5} if last else {})
    assert [each.method for each in results[2501:]] == ["GA", "FT"]


@pytest.mark.parametrize("columns", [3, 6])
def test_a_large_table_keeps_each_rows_own_gaps(write, bring, columns):
    """Few patterns of gaps and many reach DuckDB in different ways."""
    expected = [{f'x"{at}': row + 0.5 for at in range(columns) if row >> at & 1} for row in range(2100)]
    header = ",".join(f'"x""{at}"' for at in range(columns))
    rows = [",".join(str(each.get(f'x"{at}', "")) for at in range(columns)) for each in expected]
    content = f"method,seed,lr,{header}\n" + "".join(f"m,{at},{at % 2 or ''},{row}\n" for at, row in enumerate(rows))
    results = bring(write(content)).results
    assert [each.metrics for each in results] == expected
    assert [each.config for each in results[:2]] == [{"seed": 0}, {"seed": 1, "lr": 1}]
