"""What a row says stays true: after --again, later sweeps, and edits to the files that it was measured with."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from engine.config.request import Request, make_request
from engine.config.snapshot import text_version
from engine.errors import InputError
from engine.jobs import queue
from engine.jobs.catalog import load_catalog
from engine.jobs.folder import JobFolder
from engine.jobs.rerun import confirmation, promotion
from store.db.jobs import end_job, read_job
from store.db.results import read_result
from store.ranking.board import load_board
from tests.dashboard import dashboard
from tests.engine.classifier.kit import carry_out, write

BENCHMARK = "digits+epochs=3/class:3"
# The files named after its settings stand for what no version covers, such as a library.
METHOD = """
from pathlib import Path

def scale(model, forget, retain, kind=0):
    for weight in model.parameters():
        weight.data *= 1.0 * float(Path(f"{kind}.txt").read_text())
"""
MODEL = "from torch import nn\ndef net(): return nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 10))"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "start_runners", lambda *_: None)
    files = {"mine.py": METHOD, "net.py": MODEL, "0.txt": "1", "1.txt": "1.5", "2.txt": "2", "3.txt": "1.2"}
    monkeypatch.chdir(write(tmp_path / "project", files))
    return Path.cwd()


def ask(store, kinds="0", method="mine.py:scale", **more):
    options = {"kind": kinds} if method == "mine.py:scale" else {}
    more = {"models": 11, "train_epochs": 3, "forget": "class:3"} | more
    return make_request(load_catalog(store), "digits", method, options=options, **more)


def finish(store, job_id, state="done"):
    """Does a runner's work in this process, and returns the job's rows."""
    with store.read() as connection:
        asked = read_job(connection, job_id).request | {"code": json.loads(JobFolder(store, job_id).code.read_bytes())}
    outcome, _ = carry_out(store, Request.from_json(asked))
    with store.write("jobs") as connection:
        end_job(connection, job_id, state, outcome=outcome if state == "done" else {})
        return [read_result(connection, outcome["benchmark"], each) for each in outcome["results"]]


def run(store, request, state="done"):
    return finish(store, queue.submit(store, load_catalog(store), request), state)


def labels(store, key="best_of", benchmark=BENCHMARK):
    board = load_board(store, benchmark)
    rows = map(board.result, range(len(board)))
    return {row.config.get("kind"): row.details[key] for row in rows if key in row.details}


def confirm(store, row, benchmark=BENCHMARK):
    with store.read() as connection:
        row = read_result(connection, benchmark, row.id)
    return run(store, confirmation(store, load_catalog(store), benchmark, row))[0]


def test_after_a_sweep_is_run_again_nothing_is_left_from_before(store, project):
    before = run(store, ask(store, "0,1"))
    old_check = confirm(store, before[0])
    assert labels(store) == {0: 2} and list(labels(store, "confirmed")) == [0]
    write(project, {"0.txt": "1.5", "1.txt": "1"})
    after = run(store, ask(store, "0,1", again=True, promote=1))
    assert labels(store) == {1: 2} and not labels(store, "confirmed")
    assert [row.details["margins"] for row in after] == [row.details["margins"] for row in reversed(before)]
    assert confirm(store, before[0]).metrics["klom"] > old_check.metrics["klom"]


def test_the_label_follows_later_sweeps_and_runs(store, project):
    run(store, ask(store, "1,2"))
    assert labels(store) == {1: 2}
    run(store, ask(store, "0,1,2"))
    assert labels(store) == {0: 3}
    run(store, ask(store, "0,2"))
    run(store, ask(store, "2", again=True))
    assert labels(store) == {0: 3}
    write(project, {"0.txt": "1.5", "2.txt": "2"})
    run(store, ask(store, "0,1,2", again=True))
    write(project, {"2.txt": "1"})
    assert labels(store)
    run(store, ask(store, "2", again=True))
    assert not labels(store)


def test_adding_to_a_winner_keeps_its_labels_and_a_new_check_updates_them(store, project):
    check = confirm(store, run(store, ask(store, "0,1"))[0])
    for more in ({"keep_weights": True}, {"metrics": "mia"}):
        [row] = run(store, ask(store, **more))
        assert (row.details["best_of"], row.details["confirmed"]["klom"]) == (2, check.metrics["klom"])
    assert "weights" in row.details and row.details["extra_metrics"] == ["mia"]
    write(project, {"0.txt": "2"})
    [again] = run(store, ask(store, seed=1, draw=2, again=True))
    assert labels(store, "confirmed")[0]["klom"] == again.metrics["klom"] != check.metrics["klom"]


@pytest.mark.parametrize("state", ["done", "cancelled"])
def test_promote_and_confirm_run_the_rows_own_code_and_forget_set(store, project, state):
    write(project, {"forget.txt": "1 2 3"})
    benchmark, more = "digits+net+epochs=3/forget.txt", {"model": "net.py:net", "forget": "forget.txt", "quick": True}
    [estimate] = run(store, ask(store, **more), state)
    write(project, {"mine.py": METHOD.replace("1.0", "0.0"), "net.py": MODEL.replace("16", "8"), "forget.txt": "4 5"})
    run(store, ask(store, **more))
    (project / "mine.py").unlink()
    [full] = run(store, promotion(store, load_catalog(store), benchmark, estimate))
    assert full.id == estimate.id and "estimate" not in full.flags
    assert full.metrics["acc_val"] == pytest.approx(estimate.metrics["acc_val"], abs=3)
    check = confirm(store, full, benchmark)
    assert check.config == full.config | {"seed": 1} and check.metrics["acc_val"] > 50
    assert labels(store, "confirmed", benchmark)[0]["klom"] == check.metrics["klom"]


async def test_the_confirm_key_queues_the_rows_own_code(store, project, monkeypatch):
    monkeypatch.setattr("engine.jobs.dispatch.start_runners", lambda *_: None)
    run(store, ask(store, models=3))
    write(project, {"mine.py": METHOD.replace("1.0", "0.0")})
    async with dashboard(store) as user:
        await user.opens(BENCHMARK)
        await user.type("/method:scale", "enter")
        await user.press("G", "v")
        await user.until(lambda: len(user.app.jobs) == 2)
    [check] = finish(store, 2)
    assert check.metrics["acc_val"] > 50 and labels(store, "confirmed")[0]["klom"] == check.metrics["klom"]


def test_without_a_copy_only_unchanged_files_will_do(store, project):
    benchmark = "digits+net+epochs=3/class:3"
    [row] = run(store, ask(store, model="net.py:net", models=3))
    shutil.rmtree(store.home / "jobs")
    write(project, {"mine.py": METHOD.replace("1.0", "0.0")})
    with pytest.raises(InputError, match=r"no copy of the code .* mine\.py differs"):
        confirm(store, row, benchmark)
    write(project, {"mine.py": METHOD, "net.py": MODEL.replace("16", "8")})
    with pytest.raises(InputError, match="no longer that of"):
        confirm(store, row, benchmark)
    assert not labels(store, "confirmed", benchmark)
    write(project, {"net.py": MODEL})
    confirm(store, row, benchmark)
    assert labels(store, "confirmed", benchmark)


def test_another_version_or_setting_is_never_credited(store):
    [row] = run(store, ask(store, method="finetune", models=3))
    catalog = load_catalog(store)
    with pytest.raises(InputError, match="finetune has changed since"):
        confirmation(store, catalog, BENCHMARK, replace(row, details=row.details | {"version": "earlier"}))
    request = confirmation(store, catalog, BENCHMARK, row)
    with pytest.raises(InputError, match="has changed since"):
        run(store, replace(request, grid=request.grid | {"lr": [0.5]}))
    assert not labels(store, "confirmed")


def test_comments_make_no_new_version(store, project):
    [first] = run(store, ask(store, model="net.py:net", models=3))
    documented = METHOD.replace("kind=0):", 'kind = 0):  # Why.\n\n    """What."""')
    write(project, {"mine.py": documented, "net.py": f'"""Mine."""\n{MODEL}  # Narrow.'})
    assert run(store, ask(store, model="net.py:net", models=3)) == [first]


def test_what_the_first_release_queued_runs_and_keeps_its_versions(store, project):
    request = ask(store, model="net.py:net", models=3)
    job_id = queue.submit(store, load_catalog(store), request)
    old = {role: asdict(each) for role, each in request.code.items()}
    for each in old.values():
        del each["version"]
    JobFolder(store, job_id).code.write_text(json.dumps(old))
    [first] = finish(store, job_id)
    method = request.code["method"]
    assert first.config["code_version"] == text_version(method.entry, method.function, method.modules)

    write(project, {"mine.py": f"{METHOD}# Later.", "net.py": f"{MODEL}  # Later."})
    for damage in ("", "[]"):
        (store.home / "earlier_versions.json").write_text(damage)
        assert run(store, ask(store, model="net.py:net", models=3)) == [first]
    shutil.rmtree(store.home / "jobs")
    assert run(store, ask(store, model="net.py:net", models=3)) == [first]
