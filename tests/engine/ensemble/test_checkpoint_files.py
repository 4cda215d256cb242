import argparse
import collections
import pathlib

import numpy as np
import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn

from engine.ensemble.checkpoint_files import read_checkpoint, weights_digest
from engine.errors import InputError


def network(seed=0, width=3):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(2, width), nn.BatchNorm1d(width), nn.Linear(width, 2))


def prefixed(prefix, weights):
    return {prefix + name: each for name, each in weights.items()}


WEIGHTS, OTHER = network(1).state_dict(), network(2).state_dict()
EXTRAS = {
    "optimizer": torch.optim.Adam(network().parameters()).state_dict(),
    "args": argparse.Namespace(lr=0.1),
    "best": np.float64(0.9),
    "history": np.arange(3),
    "epoch": 3,
}
LAYOUTS = {
    "plain": WEIGHTS,
    "parallel and compiled": prefixed("module._orig_mod.", WEIGHTS),
    "one layer compiled": {name.replace("0.", "0._orig_mod."): each for name, each in WEIGHTS.items()},
    "with extras": {"state_dict": WEIGHTS, **EXTRAS},
    "odd extras": {"net": WEIGHTS, "out": pathlib.Path("a"), "log": collections.defaultdict(list, a=[1])},
    "own key": {"student": WEIGHTS, "step": torch.tensor(3)},
    "average beside": {"model_ema": OTHER, "model": WEIGHTS},
    "average alone": {"ema": prefixed("module.", WEIGHTS) | {"n_averaged": torch.tensor(2)}},
    "lightning": {"state_dict": prefixed("backbone.", WEIGHTS) | {"loss.weight": torch.ones(2)}},
    "no batch counts": {name: each for name, each in WEIGHTS.items() if "num_batches" not in name},
    "double": network(1).double().state_dict(),
}


def digest_of(path):
    return weights_digest(read_checkpoint(path, network()).items())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_weights(tmp_path, layout):
    torch.save(LAYOUTS[layout], tmp_path / "a.pth")
    torch.testing.assert_close(read_checkpoint(tmp_path / "a.pth", network()), dict(WEIGHTS), rtol=0, atol=0)
    assert digest_of(tmp_path / "a.pth") == weights_digest(WEIGHTS.items()) != weights_digest(OTHER.items())


def test_other_formats_and_half_precision(tmp_path):
    save_file(WEIGHTS, tmp_path / "a.safetensors")
    torch.save({"model": WEIGHTS, **EXTRAS}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    assert digest_of(tmp_path / "a.safetensors") == digest_of(tmp_path / "old.pt") == weights_digest(WEIGHTS.items())
    torch.save(network(1).half().state_dict(), tmp_path / "half.pt")
    torch.testing.assert_close(read_checkpoint(tmp_path / "half.pt", network()), dict(WEIGHTS), atol=1e-3, rtol=0)


def test_tied_weights_that_were_saved_once(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    save_model(model, tmp_path / "a.safetensors")
    torch.testing.assert_close(read_checkpoint(tmp_path / "a.safetensors", model), dict(model.state_dict()))


@pytest.mark.parametrize("saved", [network(1), {"model": network(1), **EXTRAS}])
def test_the_line_for_a_whole_model_converts_it(tmp_path, saved):
    torch.save(saved, tmp_path / "it's.pt")
    with pytest.raises(InputError, match="whole pickled model") as mistake:
        read_checkpoint(tmp_path / "it's.pt", network())
    exec(str(mistake.value).splitlines()[1])
    assert digest_of(tmp_path / "it's_weights.pt") == weights_digest(WEIGHTS.items())


def test_nothing_that_a_file_names_is_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model": WEIGHTS, "hook": Marker()}, tmp_path / "a.pt")
    assert digest_of(tmp_path / "a.pt") == weights_digest(WEIGHTS.items())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"model": prefixed("module.", network(width=4).state_dict())}, r"0.weight has shape \(4, 2\), not \(3, 2\)"),
        (WEIGHTS | {"head.weight": torch.ones(1)}, "has no head.weight"),
        ({"conv.weight": torch.ones(1)}, "lacks 0.weight"),
        ({"student": WEIGHTS, "teacher": OTHER}, "several models, under student and teacher"),
        (EXTRAS, "not a state dict"),
        (torch.ones(2), "not a state dict"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, saved, message):
    torch.save(saved, tmp_path / "a.pt")
    with pytest.raises(InputError, match=message):
        read_checkpoint(tmp_path / "a.pt", network())


@pytest.mark.parametrize(("name", "save"), [("a.pt", torch.save), ("a.safetensors", save_file)])
def test_a_file_that_is_cut_short(tmp_path, name, save):
    save(WEIGHTS, tmp_path / name)
    for size in (300, 0):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:size])
        with pytest.raises(InputError, match="damaged"):
            read_checkpoint(tmp_path / name, network())
