"""Data in every layout, bad data, downloads, augmentation and the networks."""

import hashlib
import io
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch
from torch.testing import assert_close

from engine.classifier import data as datasets
from engine.classifier.data import from_files, subset
from engine.config.request import make_request
from engine.downloads import Download, Downloader
from engine.ensemble.data import Examples
from engine.ensemble.pixels import moved
from engine.errors import InputError
from engine.images.archives import CIFAR10
from engine.images.networks import resnet9, resnet18
from engine.jobs.cache.disk import DiskCache
from engine.jobs.execution.executor import Executor
from engine.jobs.rerun import draft_of
from engine.tasks import cifar10, tasks
from tests.engine.classifier.kit import CATALOG, CPU, NAMES, carry_out, cifar_files, images, png, run_here, write

TRAIN, VAL = images(50), images(10, seed=1)
TINY = {"model": "cnn", "models": 2, "train_epochs": 1}


def binary():
    return cifar_files(TRAIN, VAL)


def pickled():
    def batch(content):
        records = np.frombuffer(content, np.uint8).reshape(-1, 3073)
        return pickle.dumps({"data": records[:, 1:].copy(), "labels": records[:, 0].tolist()}, protocol=2)

    return {f"cifar-10-batches-py/{Path(name).stem}": batch(content) for name, content in binary().items()}


def table(pixels, labels, column="img"):
    file = io.BytesIO()
    pyarrow.parquet.write_table(
        pyarrow.table({column: [{"bytes": png(each), "path": None} for each in pixels], "label": labels}), file
    )
    return file.getvalue()


def parquet():
    shards = {
        f"data/train-0000{at}-of-00002.parquet": table(*(each[25 * at : 25 * at + 25] for each in TRAIN))
        for at in range(2)
    }
    return shards | {"data/valid-00000-of-00001.parquet": table(*VAL, "image"), "README.md": "words"}


def folders():
    return {
        f"{split}/class {label}/{at:03}.PNG": png(image)
        for split, part in (("train", TRAIN), ("test", VAL))
        for at, (image, label) in enumerate(zip(*part, strict=True))
    } | {"train/.ipynb_checkpoints/0.png": b"", "train/class 1/._001.PNG": b"", "train/class 2/Thumbs.db": b""}


def tiny():
    train = {
        f"tiny/train/n0{label}/images/{at:03}.JPEG": png(image)
        for at, (image, label) in enumerate(zip(*TRAIN, strict=True))
    }
    val = {f"tiny/val/images/val_{at}.JPEG": png(image) for at, image in enumerate(VAL[0])}
    listing = "".join(f"val_{at}.JPEG\tn0{label}\t0\t0\t9\t9\r\n" for at, label in enumerate(VAL[1]))
    return train | val | {"tiny/val/val_annotations.txt": listing, "tiny/test/images/test_0.JPEG": png(VAL[0][0])}


def npz(**arrays):
    file = io.BytesIO()
    np.savez(
        file,
        **(
            arrays
            or {
                "x_train": TRAIN[0],
                "y_train": TRAIN[1][:, None],
                "X_test": VAL[0].transpose(0, 3, 1, 2),
                "y_test": VAL[1],
            }
        ),
    )
    return {"data.npz": file.getvalue()}


def read(path, task="cifar10"):
    return from_files(tasks()[task].setup, path, Downloader(path.parent))


def pairs(pixels, labels):
    return sorted((int(label), np.asarray(image).tobytes()) for image, label in zip(pixels, labels, strict=True))


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
@pytest.mark.parametrize("layout", [binary, pickled, parquet, folders, tiny, npz])
def test_every_layout_gives_the_same_examples(tmp_path, layout, packing):
    path = write(tmp_path / "data", layout())
    train, val = read(Path(shutil.make_archive(path, packing, path)) if packing else path)
    assert pairs(train.inputs, train.labels) == pairs(*TRAIN) and pairs(val.inputs, val.labels) == pairs(*VAL)
    assert train.inputs.dtype == torch.uint8
    if layout not in (folders, tiny):
        assert np.array_equal(train.inputs, TRAIN[0])


def test_data_without_a_validation_part_holds_out_a_sixth(tmp_path):
    pixels, labels = images(60, side=8, classes=5)
    train, val = read(write(tmp_path / "data", npz(images=pixels[..., 0], labels=labels)) / "data.npz", "custom")
    assert (len(train), val.labels.bincount().tolist()) == (50, [2] * 5)
    assert pairs((train + val).inputs, (train + val).labels) == pairs(pixels[..., :1], labels)
    inputs = train.for_model(train.inputs)
    assert (
        inputs.shape == (50, 1, 8, 8)
        and abs(inputs.mean()) < 1e-3
        and inputs.std().item() == pytest.approx(1, abs=1e-2)
    )


def test_greyscale_files_become_rgb(tmp_path):
    train, _ = read(write(tmp_path / "data", folders() | {"train/class 0/000.PNG": png(TRAIN[0][0, ..., 0])}))
    assert np.array_equal(train.inputs[0], TRAIN[0][0, ..., :1].repeat(3, 2))


def cut(files, name, keep=0.5):
    return files | {name: files[name][: int(keep * len(files[name]))]}


def lacking(files, name):
    return {key: content for key, content in files.items() if key != name}


BATCH = "cifar-10-batches-bin/data_batch_2.bin"
BAD = {
    "data_batch_2.bin is missing": lambda: lacking(binary(), BATCH),
    "data_batch_2.bin, which may be damaged or cut short": lambda: cut(binary(), BATCH, 0.55),
    "one of them is cut short": lambda: cut(binary(), BATCH),
    "test_batch, which may be damaged": lambda: cut(pickled(), "cifar-10-batches-py/test_batch"),
    "only arrays are loaded": lambda: pickled() | {"cifar-10-batches-py/test_batch": pickle.dumps(Path("x"))},
    "Expected 2 files": lambda: lacking(parquet(), "data/train-00001-of-00002.parquet"),
    "valid-00000-of-00001.parquet, which may be damaged": lambda: cut(parquet(), "data/valid-00000-of-00001.parquet"),
    "no column named img or image": lambda: {"train.parquet": table(*TRAIN, "photo")},
    "000.PNG, which may be damaged": lambda: cut(folders(), "train/class 0/000.PNG"),
    "is not an image": lambda: folders() | {"train/class 0/000.PNG": b""},
    "must all have one size": lambda: folders() | {"train/class 3/z.png": png(TRAIN[0][0, :16])},
    "'other' has no folder": lambda: folders() | {"test/other/0.png": png(VAL[0][0])},
    "has no class": lambda: {"0.png": png(VAL[0][0]), "1.png": png(VAL[0][1])},
    "val_3.JPEG is listed": lambda: lacking(tiny(), "tiny/val/images/val_3.JPEG"),
    "damaged or cut short": lambda: cut(npz(), "data.npz"),
    "the label 10, but labels are whole numbers from 0 to 9": lambda: npz(x=TRAIN[0], y=TRAIN[1] + 1),
    "the label -1": lambda: npz(x=TRAIN[0], y=TRAIN[1] - 1),
    "the label 0.5": lambda: npz(x=TRAIN[0], y=TRAIN[1] / 2),
    "no training example of class 1": lambda: npz(x=TRAIN[0], y=TRAIN[1] // 2 * 2),
    "one whole-number label for each of 50": lambda: npz(x=TRAIN[0], y=np.eye(10)[TRAIN[1]]),
    "no array named y or labels": lambda: npz(x=TRAIN[0], answers=TRAIN[1]),
    "takes 32×32 RGB uint8 images": lambda: npz(x=TRAIN[0] / 255, y=TRAIN[1]),
    "Found no data": lambda: {"notes.txt": "words"},
}


@pytest.mark.parametrize("message", BAD)
def test_bad_data_is_named(tmp_path, message):
    with pytest.raises(InputError, match=message) as error:
        read(write(tmp_path / "data", BAD[message]()))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("packing", ["zip", "gztar"])
def test_a_truncated_archive(tmp_path, packing):
    archive = Path(shutil.make_archive(tmp_path / "data", packing, write(tmp_path / "data", binary())))
    archive.write_bytes(archive.read_bytes()[:-20_000])
    with pytest.raises(InputError, match="cut short"):
        read(archive)


def test_bad_requests():
    for task, options, message in [
        ("cifar10", {"data": "nowhere"}, "There is no file or folder"),
        ("cifar10", {"model": "resnet19"}, "Did you mean resnet"),
        ("custom", {}, "has no data of its own"),
        ("digits", {"subset": 100}, "takes no --subset"),
        ("easydub", {"model": "mine.py:net"}, "Unknown easydub model"),
    ]:
        with pytest.raises(InputError, match=message):
            make_request(CATALOG, task, "delete", **options)


def test_mistakes_that_only_the_data_shows_come_before_training(store, tmp_path):
    data = write(tmp_path / "data", npz())
    for forget, more, message in [
        ("class:12", {}, "There is no class 12"),
        ("random:50", {}, "covers all"),
        ("set:2", {}, "easydub task alone"),
        ("class:1", {"subset": 51}, "subset must be from 10"),
    ]:
        with pytest.raises(InputError, match=message):
            run_here(store, "cifar10", "delete", forget, data=data, **TINY | more)
    assert not list(store.home.glob("cache/ensembles/*/originals"))


def test_a_subset_is_balanced_and_always_the_same():
    whole = Examples(torch.arange(1000), torch.arange(1000) // 100)
    (train, val), (again, _) = subset((whole, whole), 200), subset((whole, whole), 200)
    assert train.labels.bincount().tolist() == [20] * 10 and val.labels.bincount().tolist() == [4] * 10
    assert torch.equal(train.inputs, again.inputs)


def test_different_data_is_a_different_benchmark(store, tmp_path):
    executor, path = Executor(store, CPU), write(tmp_path / "mine", npz())

    def run(data=path):
        return run_here(store, "cifar10", "delete", "random:10%", executor=executor, data=data, **TINY)

    first, result = run()
    assert first["benchmark"] == "cifar10+mine+cnn+epochs=1/random:10%"
    assert run(write(tmp_path / "other layout", binary()))[0] == first | {"reused": 1}
    assert run()[0]["reused"] == 1
    draft = draft_of(CATALOG, result)
    again = make_request(CATALOG, draft.task, draft.method, draft.forget, draft.options, **draft.run_options)
    assert carry_out(store, again)[0]["reused"] == 1
    write(path, npz(x_train=TRAIN[0], y_train=TRAIN[1], x_test=VAL[0] // 2, y_test=VAL[1]))
    changed, _ = run()
    assert changed["benchmark"].startswith(f"{first['benchmark']}~") and changed["reused"] == 0


def test_slow_decoding_happens_once(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "_SLOW_SECONDS", 0)
    path, phases = write(tmp_path / "data", folders()), []
    downloader = Downloader(tmp_path, DiskCache(tmp_path / "cache"), lambda phase, share: phases.append(phase))
    first = from_files(cifar10.SETUP, path, downloader)
    assert set(phases) == {"reading images"}
    phases.clear()
    second = from_files(cifar10.SETUP, path, downloader)
    assert not phases and [each.checksum() for each in first] == [each.checksum() for each in second]


@pytest.fixture
def archive(mirror, tmp_path):
    path = Path(shutil.make_archive(mirror.root / "cifar-10-binary", "gztar", write(tmp_path / "data", binary())))
    yield replace(CIFAR10, checksum=f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}", size=1)
    path.unlink()


def test_the_data_downloads_once_with_progress(store, archive, mirror, monkeypatch):
    task, progress = replace(cifar10.SETUP, images=replace(cifar10.SETUP.images, download=archive)), []
    monkeypatch.setitem(tasks(), "cifar10", replace(cifar10.task, setup=task))
    for method in ("delete", "ssd"):
        request = make_request(CATALOG, "cifar10", method, **TINY)
        Executor(store, CPU).run(request, store.home / "cache", lambda *now: progress.append(now))
    assert mirror.asked == [archive.name] and (f"downloading {archive.name}", 1) in progress


def test_a_failed_download_leaves_nothing(tmp_path, archive):
    downloader = Downloader(tmp_path / "downloads")
    with pytest.raises(InputError, match="wrong checksum"):
        downloader.fetch(CIFAR10)
    with pytest.raises(InputError, match=r"HTTP 404.*--data PATH"):
        downloader.fetch(Download("absent.zip", "unused"))
    assert not list(downloader.folder.iterdir())


def test_normalising_and_augmenting():
    pixels, stored = cifar10.SETUP.images.pixels, torch.tensor(TRAIN[0][:2])
    mean, deviation = (torch.tensor(each).view(3, 1, 1) for each in (pixels.mean, pixels.deviation))
    assert_close(pixels.normalise(stored), (stored.permute(0, 3, 1, 2) / 255 - mean) / deviation)
    padded = np.pad(stored, [(0, 0), (4, 4), (4, 4), (0, 0)])
    expected = np.stack([padded[0, 1:33, 8:40], padded[1, 4:36, 2:34][:, ::-1]])
    assert np.array_equal(moved(stored, torch.tensor([[1, 8, 0], [4, 2, 1]])), expected)


def test_each_member_augments_by_its_own_seed():
    copies = Examples(
        torch.tensor(TRAIN[0][:1]).repeat(20, 1, 1, 1), torch.zeros(20).long(), cifar10.SETUP.images.pixels
    )
    together, alone = (
        next(copies.batches([np.random.default_rng(seed) for seed in seeds], 20, augment=True)).inputs
        for seeds in ((1, 2), (2,))
    )
    assert torch.equal(together[1], alone[0]) and not torch.equal(together[0], together[1])


def test_even_batches_cover_every_example_once():
    batches = list(Examples(torch.zeros(130, 1), torch.arange(130)).batches([np.random.default_rng(0)], 64, even=True))
    assert [batch.labels.shape[1] for batch in batches] == [43, 43, 44]
    assert sorted(torch.cat([batch.labels[0] for batch in batches]).tolist()) == list(range(130))


def test_the_networks_are_the_published_ones():
    assert sum(each.numel() for each in resnet9(10).parameters()) == 2_274_880
    assert {"0.0.weight", "0.1.running_mean", "2.module.0.0.weight", "9.weight"} < resnet9(10).state_dict().keys()
    assert sum(each.numel() for each in resnet18(10).parameters()) == 11_173_962
    assert {"conv1.weight", "layer2.0.downsample.1.bias", "fc.bias"} < resnet18(10).state_dict().keys()


def test_resnet18_trains_with_augmentation_and_unlearns(store, tmp_path):
    pixels, labels = images(12, side=8, classes=2)
    data = write(tmp_path / "data", npz(x=pixels, y=labels))
    _, result = run_here(
        store, "custom", "cf-k", "class:1", {"epochs": 1}, data=data, **TINY | {"model": "resnet18", "train_lr": 0.001}
    )
    assert result.metrics["cost"] == 100 and "diverged" not in result.flags


def test_every_method_runs_on_the_cifar10_sample(store, samples):
    executor = Executor(store, CPU)
    for name in NAMES:
        known = {option.name for option in CATALOG.method(CATALOG.task("cifar10"), name, "cnn").options}
        options = {key: value for key, value in {"epochs": 1, "oracles": 1, "datamodels": 4}.items() if key in known}
        _, result = run_here(
            store,
            "cifar10",
            name,
            options=options,
            executor=executor,
            data=samples / "data/cifar10-sample",
            subset=300,
            **TINY | {"train_epochs": 4},
        )
        assert result.metrics["acc_retain"] > 15, name


@pytest.mark.parametrize("name", ["delete", "spotter"])
def test_the_tiny_imagenet_sample_forgets_ten_classes(store, samples, name):
    data = samples / "data/tiny-imagenet-sample.zip"
    outcome, result = run_here(store, "tiny-imagenet", name, options={"epochs": 1}, data=data, subset=200, **TINY)
    assert outcome["benchmark"].endswith("/class:0,1,2,3,4,5,6,7,8,9") and "acc_val_forget" in result.metrics
