import pytest

from tests.engine.classifier.conftest import mirror, server  # noqa: F401
from tests.engine.clip.kit import benchmark_for, save_clip, write_data


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """The folders `resnet`, `vit`, `pets` and `foods`."""
    root = write_data(tmp_path_factory.mktemp("clip"))
    for tower in ("resnet", "vit"):
        save_clip(root / tower, tower, steps=50)
    return root


@pytest.fixture(scope="session")
def benchmark(root):
    return benchmark_for(root)


@pytest.fixture(scope="session")
def vit_benchmark(root):
    return benchmark_for(root, model=str(root / "vit"))
