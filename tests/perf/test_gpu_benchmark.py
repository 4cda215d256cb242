import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from torch.testing import assert_close

from engine.images.networks import resnet9
from tests.helpers import ROOT
from tests.perf import bench_gpu
from tests.perf.baselines import as_groups
from tests.perf.gpu_trial import small

SCRIPT = """
import importlib.util, torch
from tests.perf.bench_gpu import run, small
assert not any(map(importlib.util.find_spec, ["pytest", "torchvision", "duckdb", "safetensors", "sklearn", "PIL"]))
groups = ("mlp", (1, 2)), ("cnn", (1, 2))
trial = small(torch.device("{}"), model="cnn", precision="bfloat16", models=11, few_epochs=1, workers=1, groups=groups)
assert run(trial) == []
"""


def link_with_requirements(name, folder):
    package = distribution(name)
    for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
        if not (folder / top).exists():
            (folder / top).symlink_to(Path(package.locate_file(top)))
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or needed.marker.evaluate({"extra": ""}):
            link_with_requirements(needed.name, folder)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_runs_where_only_torch_and_numpy_are_installed(device, tmp_path):
    for name in ("torch", "numpy"):
        link_with_requirements(name, tmp_path)
    command, environment = [sys.executable, "-S", "-c", SCRIPT.format(device)], os.environ | {"PYTHONPATH": tmp_path}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("times faster") == 2 and "cnn: 1 at once" in done.stdout
    assert "target" not in done.stdout


def test_a_part_that_raises_or_fails_is_named_and_the_rest_still_run(monkeypatch):
    monkeypatch.setattr(
        bench_gpu, "PARTS", {"a": lambda trial: 1 / 0, "b": lambda trial: False, "c": lambda trial: True}
    )
    assert bench_gpu.run(small(torch.device("cpu")), "abc") == ["a", "b"]


def test_the_grouped_baseline_is_the_same_network_several_times():
    alone, grouped = [resnet9(4) for _ in range(2)], as_groups(resnet9(4), 2)
    with torch.no_grad():
        for whole, *parts in zip(grouped.parameters(), *(each.parameters() for each in alone), strict=True):
            whole.copy_(torch.cat(parts).view_as(whole))
        inputs = torch.randn(2, 3, 3, 16, 16, generator=torch.Generator().manual_seed(0))
        expected = torch.cat([model(batch) for model, batch in zip(alone, inputs, strict=True)], 1)
        assert_close(grouped(torch.cat([*inputs], 1)), expected, atol=1e-4, rtol=1e-3)
