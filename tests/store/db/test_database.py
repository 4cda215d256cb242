import os
import subprocess
import sys

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from store.db import database, margins, trash
from store.db.benchmarks import list_benchmarks
from store.db.database import Store
from store.db.results import BenchmarkInfo, save_benchmark, save_results, setting_text, setting_value
from store.errors import StoreError
from store.ranking.board import load_board
from tests.helpers import add_results, result


def methods_in(store):
    return load_board(store, "mine").frame["method"].to_list()


def test_a_result_comes_back_as_it_was_saved(store):
    config = {"lr": 1e-5, "on": True, "id": "007", "n": 3, "'); DROP TABLE results; --": "$1 ?"}
    saved = result("名前 ' \" \\", config, flags=("estimate",), details={"notes": ["é"]}, klom=0.1 + 0.2)
    add_results(store, [saved])
    assert load_board(store, "MINE").result(0) == saved


@given(st.one_of(st.booleans(), st.integers(-(10**20), 10**20), st.floats(allow_nan=False, allow_infinity=False)))
def test_settings_keep_their_type(value):
    assert repr(setting_value(setting_text(value))) == repr(value)


def test_a_failed_transaction_leaves_nothing(store):
    add_results(store, [result("kept", klom=1)])
    with pytest.raises(ZeroDivisionError), store.write("results") as connection:
        save_results(connection, "mine", [result("lost", klom=2)])
        raise ZeroDivisionError
    assert methods_in(store) == ["kept"]


def test_other_indices_under_the_same_words_are_another_benchmark(store):
    with store.write() as connection:
        ids = [
            save_benchmark(connection, BenchmarkInfo(name, name, "measured", fingerprint=fingerprint), [])
            for name, fingerprint in (("t/f.txt", "aaaaaaaa"), ("t/f.txt", "bbbbbbbb"), ("t/g.txt", "bbbbbbbb"))
        ]
    assert ids == ["t/f.txt", "t/f.txt~bbbbbb", "t/f.txt~bbbbbb"]


def test_a_later_format_is_refused_and_left_alone(store):
    with store.write() as connection:
        connection.execute("UPDATE meta SET version = 99")
    before = store.path.read_bytes()
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        list_benchmarks(Store(store.home))
    assert store.path.read_bytes() == before


def test_an_upgrade_runs_the_new_migrations_and_keeps_results(store, tmp_path, monkeypatch):
    add_results(store, [result("mine", klom=1)], benchmark="muse")
    (tmp_path / "2.sql").write_text("CREATE TABLE added AS SELECT 7")
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, tmp_path / "2.sql"))
    upgraded = Store(store.home)
    assert len(load_board(upgraded, "muse")) == 42
    with upgraded.read() as connection:
        assert connection.execute("FROM added").fetchall() == [(7,)]


def test_a_second_host_may_read_but_not_write_until_the_lease_ends(store):
    (store.home / "host").write_text("gpu-node-7")
    assert len(list_benchmarks(store)) == 4
    with pytest.raises(StoreError, match="gpu-node-7"):
        add_results(store, [result("a", klom=1)])
    os.utime(store.home / "host", (0, 0))
    add_results(store, [result("a", klom=1)])


def test_a_file_held_by_another_program_or_damaged_gets_a_message(store):
    script = f"import duckdb; held = duckdb.connect({str(store.path)!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        with pytest.raises(StoreError, match="Close the program"):
            list_benchmarks(store)
        shell.communicate(b"\n")
    store.path.write_bytes(b"not a database" * 1000)
    with pytest.raises(StoreError, match="Cannot use the store"):
        list_benchmarks(store)


def test_no_connection_is_held_between_calls(store):
    list_benchmarks(store)
    with duckdb.connect(store.path) as connection:
        assert connection.execute("SELECT count(*) FROM results").fetchone() == (75,)


def test_another_process_can_write_after_any_use_and_old_duckdbs_can_read(tmp_path):
    store = Store(tmp_path / "it's; a 'store'")
    script = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(\"UPDATE results SET method = method || '!'\")"
    add_results(store, [result("a", klom=1)])
    assert not store.path.with_suffix(".duckdb.wal").exists()
    with store.read() as connection:
        tags = connection.execute("SELECT tags FROM duckdb_databases() WHERE path IS NOT NULL").fetchone()[0]
        unfinished = connection.execute("FROM results")
        unfinished.fetchone()
    subprocess.run([sys.executable, "-c", script, store.path], check=True)
    with pytest.raises(StoreError, match="read-only"), store.read() as connection:
        connection.execute("DELETE FROM results")
    subprocess.run([sys.executable, "-c", script, store.path], check=True)
    assert methods_in(store) == ["a!!"] and tags["storage_version"].startswith("v1.2")


def test_deleting_and_undoing(store):
    first, second = result("a", klom=1), result("b", klom=2)
    add_results(store, [first, second])
    one, _ = trash.delete(store, "mine", [first.id])
    rest, count = trash.delete(store, "mine")
    assert count == 1 and "mine" not in [each.id for each in list_benchmarks(store)]
    trash.undo(store, rest)
    assert methods_in(store) == ["b"]
    trash.undo(store, one)
    assert methods_in(store) == ["a", "b"]
    with pytest.raises(StoreError, match="Published"):
        trash.delete(store, "muse")


def test_margins_go_only_when_no_result_names_them(store, monkeypatch):
    monkeypatch.setattr(margins, "_UNNAMED_GRACE_SECONDS", -1)
    own, oracles, spare = (margins.save_margins(store, {"forget/margins": np.full((2, 2), at)}) for at in range(3))
    add_results(store, [result("a", klom=1, details={"margins": own, "oracle_margins": oracles})])
    trash.delete(store, "mine")
    margins.remove_unnamed_margins(store)
    assert margins.load_split(store, oracles, "forget")["margins"].sum() == 4
    assert [margins.margins_path(store, name).exists() for name in (own, spare)] == [True, False]
    trash.remove_for_good(store, trash.list_trash(store))
    margins.remove_unnamed_margins(store)
    with pytest.raises(StoreError, match="missing"):
        margins.load_split(store, own, "forget")


def test_a_corrupt_or_foreign_file_gets_a_message(store):
    content = store.path.read_bytes()
    store.path.write_bytes(content[:13_000] + b"x" * (len(content) - 13_000))
    with pytest.raises(StoreError, match="Corrupt"):
        list_benchmarks(store)
    store.path.unlink()
    duckdb.connect(store.path).close()
    with pytest.raises(StoreError, match="meta does not exist"):
        list_benchmarks(store)


def test_a_folder_that_duckdb_would_take_for_a_url_is_refused(tmp_path):
    with pytest.raises(StoreError, match="UNLEARN_TUI_HOME"):
        list_benchmarks(Store(tmp_path / "why?"))


def test_a_reader_sees_what_a_killed_writer_had_committed(store):
    add_results(store, [result("before", klom=1)])
    script = "import duckdb, os, sys; c = duckdb.connect(sys.argv[1]); c.execute(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", script, store.path, "UPDATE results SET method = 'after'"], check=True)
    assert store.path.with_suffix(".duckdb.wal").exists() and methods_in(store) == ["after"]


def test_many_results_keep_their_order(store):
    names = [f"m{at}" for at in range(4500)]
    add_results(store, [result(name, klom=1) for name in names])
    assert methods_in(store) == names
