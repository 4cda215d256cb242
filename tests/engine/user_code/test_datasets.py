"""The data sets of a user's method, beside torchvision's CIFAR10 on the same images."""

import copy

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, TensorDataset

from engine.ensemble.data import Examples
from engine.tasks import tasks
from engine.user_code.datasets import Loader, UserSplit, collate_mixed_labels
from tests.engine.classifier.kit import images

PIXELS = tasks()["cifar10"].setup.images.pixels
INPUTS, LABELS = images(20)


@pytest.fixture
def split():
    return UserSplit(Examples(torch.tensor(INPUTS), torch.tensor(LABELS), PIXELS), 10)


def loader_of(split):
    return Loader(split, 64, np.random.default_rng(0))


def sorted_batch(loader):
    [(inputs, labels)] = loader
    order = inputs.flatten(1).sum(1).argsort()
    return inputs[order], labels[order]


def relabel_in_place(dataset, _):
    dataset.targets[3] = 9


def cut(dataset, _):
    dataset.data, dataset.targets = dataset.data[:5], np.array(dataset.targets)[:5]


def paint(dataset, _):
    dataset.data[0, :8] = 255


def flip(dataset, transforms):
    dataset.transform = transforms.Compose([transforms.RandomHorizontalFlip(1), dataset.transform])


@pytest.mark.parametrize(
    "change",
    [
        lambda dataset, _: None,
        lambda dataset, _: setattr(dataset, "targets", [8] * 20),
        lambda dataset, _: setattr(dataset, "targets", torch.eye(20)),
        lambda dataset, _: setattr(dataset, "target_transform", lambda label: (label + 1) % 10),
        lambda dataset, transforms: setattr(dataset, "transform", transforms.ToTensor()),
        relabel_in_place,
        cut,
        paint,
        flip,
    ],
)
def test_a_change_does_what_it_does_to_torchvisions(split, change):
    torchvision = pytest.importorskip("torchvision")
    transforms, theirs = torchvision.transforms, object.__new__(torchvision.datasets.CIFAR10)
    theirs.data, theirs.targets, theirs.target_transform = INPUTS.copy(), LABELS.tolist(), None
    theirs.transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(PIXELS.mean, PIXELS.deviation)])
    before, ours = sorted_batch(loader_of(split)), copy.deepcopy(loader_of(split))
    for dataset in (ours.dataset, theirs):
        change(dataset, transforms)
    assert type(ours.dataset[3][1]) is type(theirs[3][1]) and len(ours.dataset) == len(theirs)
    for loader in (ours, DataLoader(ours.dataset, 64)):
        torch.testing.assert_close(sorted_batch(loader), sorted_batch(DataLoader(theirs, 64)))
    torch.testing.assert_close(sorted_batch(loader_of(split)), before, atol=0, rtol=0)


def test_it_can_be_joined_to_a_tensor_data_set(split, monkeypatch):
    monkeypatch.setitem(
        table := torch.utils.data._utils.collate.default_collate_fn_map, torch.Tensor, table[torch.Tensor]
    )
    collate_mixed_labels()
    loader = loader_of(split)
    joined = ConcatDataset([TensorDataset(*next(iter(loader))), loader.dataset])
    assert sorted(next(iter(DataLoader(joined, 64)))[1].tolist()) == sorted(LABELS.tolist() * 2)
