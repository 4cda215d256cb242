"""Nothing that is saved beside the database keeps the dashboard from working."""

import json
from dataclasses import asdict

import pytest

from engine.errors import InputError
from engine.jobs import catalog as catalog_file
from engine.jobs import registry
from engine.jobs.folder import JobFolder, Progress
from store.ranking.table import View
from tests.dashboard import dashboard
from tests.helpers import add_results, result
from tui.state.preferences import Preferences

JUNK = [b"", b"\xff\xfe\x00\x9c", b"null", b"[1]", b'{"a": ', b"[" * 100_000, b'{"method": 3, "views": 3, "share": 3}']


@pytest.fixture
def asked(catalog, monkeypatch):
    """Counts the catalog's rebuilds, without the seconds that each takes."""
    calls, answer = [], json.dumps(asdict(catalog)).encode()
    monkeypatch.setattr(catalog_file, "_ask", lambda: calls.append(1) or answer)
    return calls


@pytest.mark.parametrize("junk", [JUNK[1], JUNK[-1], None], ids=["bytes", "types", "folders"])
async def test_every_file_at_once(measured, asked, junk):
    home = measured.home
    names = ["view.json", "registered.json", "host", "jobs.revision", "results.revision", "store.holder"]
    for path in [
        *map(home.joinpath, names),
        *home.glob("catalogs/*"),
        *home.glob("margins/*"),
        *home.glob("jobs/*/log"),
    ]:
        path.unlink(missing_ok=True)
        path.mkdir() if junk is None else path.write_bytes(junk)
    async with dashboard(measured) as user:
        await user.sees("registered names are left out")
        await user.press("2")
        await user.sees("--again")
        await user.press("4")
        await user.sees("Log of job 5")
        await user.press("n")
        await user.sees("New evaluation", "finetune")


@pytest.mark.parametrize(
    "view",
    [
        {"filter": "\ud800", "metric": [], "sort": {}, "best_only": "yes", "descending": None, "new": 1},
        {"filter": 'a>"\x00\x1b[', "metric": "gone", "sort": "[/]"},
        {"filter": "x" * 100_000},
    ],
)
async def test_a_saved_view_keeps_what_fits(store, view):
    saved = {"benchmark": "muse", "selected": 3, "page": [], "dark": False, "hidden": {"muse": [[]]}}
    (store.home / "view.json").write_text(json.dumps(saved | {"views": {"muse": view, "other": 1}}))
    async with dashboard(store) as user:
        await user.sees("41 results")
        assert user.app.theme == "light"


@pytest.mark.parametrize("junk", JUNK, ids=range(len(JUNK)))
def test_each_reader_takes_any_content(store, catalog, asked, junk):
    folder = JobFolder(store, 1)
    folder.reset()
    for path in (store.home / "view.json", store.home / "host", folder.path / "progress.json"):
        path.write_bytes(junk.replace(b"null", b"nu ll") if path.name == "host" else junk)
    for path in store.home.glob("catalogs/*"):
        path.write_bytes(junk)
    assert Preferences.load(store.home) == Preferences() and folder.progress() == Progress()
    assert catalog_file.load_catalog(store).methods == catalog_file.load_catalog(store).methods == catalog.methods
    assert len(asked) == 1
    add_results(store, [result("a", klom=1)])


def test_what_is_saved_comes_back(store):
    saved = Preferences("muse", "id", "jobs", False, {"muse": View("privleak", "mox", sort="a")}, {"muse": ["cost"]})
    saved.save(store.home)
    assert Preferences.load(store.home) == saved


def test_a_catalog_that_is_changed_but_well_formed_is_rebuilt(store, catalog, asked):
    for path in store.home.glob("catalogs/*"):
        path.write_text(path.read_text().replace("finetune", "fimetune"))
    assert catalog_file.load_catalog(store).methods == catalog.methods


def test_progress_that_cannot_be_drawn_is_dropped(store):
    folder = JobFolder(store, 1)
    folder.set_progress(Progress("training", 0.5, float("inf"), "7"))
    assert folder.progress() == Progress("training", 0.5)
    folder.set_progress(Progress("training", float("nan")))
    assert folder.progress() == Progress()


@pytest.mark.parametrize("junk", [b'{"method": {"mine": "/a/mine.py:mi', b'{"model": {"m": "a.py"}}', b'{"data": []}'])
def test_a_damaged_registry_is_kept_and_built_in_methods_stay(store, catalog, tmp_path, junk):
    (store.home / "registered.json").write_bytes(junk)
    (tmp_path / "mine.py").write_text("def mine(model, forget, retain): pass")
    warnings = []
    assert catalog_file.load_catalog(store, warnings.append).methods == catalog.methods and len(warnings) == 1
    with pytest.raises(InputError, match="damaged"):
        registry.register(store, catalog, "method", f"{tmp_path}/mine.py:mine")
    assert (store.home / "registered.json").read_bytes() == junk
