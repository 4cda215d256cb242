import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from engine.jobs.catalog import load_catalog
from store.db.database import Store
from tests.helpers import run_cli, stop_runners

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test touches the user's own store, and none leaves a runner behind."""
    home = tmp_path / "home"
    monkeypatch.setenv("UNLEARN_TUI_HOME", str(home))
    monkeypatch.delenv("UNLEARN_TUI_CACHE", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)
    yield home
    stop_runners(home)


@pytest.fixture(scope="session")
def new_home(tmp_path_factory):
    """A store with the published results and the catalog, made once and copied by `store`."""
    store = Store(tmp_path_factory.mktemp("new"))
    with store.read():
        load_catalog(store)
    return store.home


@pytest.fixture
def store(home, new_home):
    shutil.copytree(new_home, home, dirs_exist_ok=True)
    return Store(home)


@pytest.fixture
def catalog(new_home):
    return load_catalog(Store(new_home))


@pytest.fixture(scope="session")
def measured_home(tmp_path_factory, new_home):
    home = tmp_path_factory.mktemp("measured")
    shutil.copytree(new_home, home, dirs_exist_ok=True)
    for arguments in ("retrain", "do-nothing", "finetune", "random-labels --quick", "gradient-ascent --set lr=1e30"):
        run_cli(f"run digits --forget class:3 --method {arguments}", env={"UNLEARN_TUI_HOME": str(home)})
    stop_runners(home)
    return home


@pytest.fixture
def measured(home, measured_home):
    """A store with five real results on digits/class:3, and their originals and oracles in its cache."""
    shutil.copytree(measured_home, home, dirs_exist_ok=True)
    return Store(home)


@pytest.fixture(scope="session")
def samples():
    """Real files that cannot be shipped with the project."""
    if not (folder := os.environ.get("UNLEARN_TUI_SAMPLES")):
        pytest.skip("UNLEARN_TUI_SAMPLES is not set")
    return Path(folder)
