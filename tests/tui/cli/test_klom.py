import os

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from engine.errors import InputError
from engine.scoring.files import score_files
from tests.helpers import ROOT, cli_json

CASES = ROOT / "tests" / "engine" / "scoring" / "klom_cases"


def test_klom_reads_each_kind_of_file(tmp_path):
    case = np.load(CASES / "original.npz")
    np.save(tmp_path / "oracle.npy", np.asfortranarray(case["oracle"].astype(">f4")))
    torch.save({"margins": torch.tensor(case["unlearned"])}, tmp_path / "unlearned.pt")
    save_file({"any name": torch.tensor(case["unlearned"]).contiguous()}, tmp_path / "unlearned.safetensors")
    score = cli_json("klom --oracle oracle.npy --unlearned unlearned.pt", cwd=tmp_path)
    expected = [case["expected"].mean(), *(np.percentile(case[name], 95) for name in ("expected", "expected_anchored"))]
    assert [score[name] for name in ("mean", "p95", "anchored_p95")] == pytest.approx(expected, abs=1e-4)
    assert score["flags"] == [] and score["floor_p95"] == pytest.approx(0.68, abs=0.03)
    easydub = score_files(tmp_path / "oracle.npy", tmp_path / "unlearned.safetensors", "easydub")
    assert easydub["mean"] == pytest.approx(case["expected_easydub"].mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "flags"), [("one-broken-member", ["unreliable"]), ("retrain", []), ("unequal-sizes", [])]
)
def test_klom_flags_a_flattered_score(tmp_path, name, flags):
    for side in ("oracle", "unlearned"):
        np.save(tmp_path / side, np.load(CASES / f"{name}.npz")[side])
    score = score_files(tmp_path / "oracle.npy", tmp_path / "unlearned.npy", "default")
    assert score["flags"] == flags and len(score["outlying_models"]) == len(flags)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", np.zeros((5, 8)), "7 examples and the unlearned ones 8"),
        ("a.npy", np.arange(7), "models × examples"),
        ("a.npy", np.array([[0.0] * 6 + [np.nan]]), "NaN"),
        ("a.npy", np.array([["a"]]), "Cannot read"),
        ("a.npy", np.array([Trap()]), "Cannot read"),
        ("a.npy", b"", "Cannot read"),
        ("a.pt", {"a": torch.zeros(5, 7), "b": torch.zeros(5, 7)}, "2 arrays"),
        ("a.pt", Trap(), "not loaded"),
        ("a.pt", b"", "Cannot read"),
        ("a.safetensors", b"junk", "Cannot read"),
        ("a.csv", b"1,2", "not a .npy"),
    ],
)
def test_klom_refuses_bad_arrays(tmp_path, monkeypatch, name, content, message):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / name
    np.save("oracle.npy", np.zeros((5, 7)))
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif name.endswith(".npy"):
        np.save(path, content)
    else:
        torch.save(content, path)
    with pytest.raises(InputError, match=message):
        score_files(tmp_path / "oracle.npy", path, "default")
    assert not (tmp_path / "sprung").exists()
