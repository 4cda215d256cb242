"""Data sets as they are published, their class names, and the words that choose among them."""

import hashlib
import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from engine.clip import rules
from engine.clip.data import DataSet, ImageSubset
from engine.clip.feature_cache import FeatureCache
from engine.clip.names import CLASS_NAMES, NamedDataSet, chosen_classes
from engine.config.request import make_request
from engine.downloads import Downloader
from engine.ensemble.cache import Cache
from engine.errors import InputError
from engine.images.archives import DOWNLOADS
from tests.engine.classifier.kit import CATALOG, CPU, cifar_files, images, png, write
from tests.engine.clip.kit import FOODS, PETS, benchmark_for, folders, noise_image, request_for

PIXEL = png(noise_image(8, 8))


def opened(folder, files=None, name="mine", tests_only=True):
    named = NamedDataSet(name, write(folder, files)) if files else NamedDataSet(name)
    return DataSet(named, Downloader(folder), FeatureCache(Cache(), CPU, lambda phase, share: None), tests_only)


def parquet(names=None):
    table = pyarrow.table({"image": [{"bytes": PIXEL}] * 2, "label": [1, 0]})
    features = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
    file = io.BytesIO()
    pyarrow.parquet.write_table(table.replace_schema_metadata(names and {"huggingface": json.dumps(features)}), file)
    return file.getvalue()


def npz(inputs=None, **more):
    file = io.BytesIO()
    np.savez(file, images=np.zeros((2, 8, 8), np.uint8) if inputs is None else inputs, labels=[1, 0], **more)
    return file.getvalue()


def each(*names):
    return dict.fromkeys(names, PIXEL)


FOOD101 = each(*(f"food-101/images/{name}/{at}.jpg" for name in ("cheesecake", "cheese_plate") for at in (1, 2))) | {
    "food-101/meta/classes.txt": "cheesecake\ncheese_plate\n",
    **{
        f"food-101/meta/{part}.json": json.dumps({name: [f"{name}/{at}"] for name in ("cheesecake", "cheese_plate")})
        for at, part in enumerate(("train", "test"), start=1)
    },
}
NAMED = {
    "folders": ("mine", each("sea_lion/1.png", "train/1.png", "test tube/1.png"), ["sea lion", "test tube", "train"]),
    "only val and test": ("mine", each("val/a/1.png", "val/train/1.png", "test/1.png"), ["a", "train"]),
    "wordnet": (
        "mine",
        each("n01443537/1.png", "n02123045/1.png", "n02121808/1.png"),
        ["goldfish", "domestic cat", "tabby cat"],
    ),
    "numbers": (
        "mine",
        each("10/1.png", "2/1.png") | {"classes.txt": "\ufeff" + "\r\n".join("abcdefghijk")},
        ["k", "c"],
    ),
    "numbers from 1": ("mine", each("1/1.png", "2/1.png") | {"classes.txt": "a\nb\n\n"}, ["a", "b"]),
    "imagenet by number": ("imagenet", each("0/1.png", "999/1.png"), ["tench", "toilet paper"]),
    "hub": (
        "mine",
        {"test.parquet": parquet(["apple_pie", "n01443537"]), "train.parquet": b"unread"},
        ["apple pie", "goldfish"],
    ),
    "parquet": ("mine", {"a.parquet": parquet(), "classes.txt": "a\nb"}, ["a", "b"]),
    "known": ("cifar10", {"a.parquet": parquet()}, list(CLASS_NAMES["cifar10"])),
    "cifar": ("mine", cifar_files(images(10), images(2)), list(CLASS_NAMES["cifar10"])),
    "npz": ("mine", {"a.npz": npz(classes=["a", "b"])}, ["a", "b"]),
    "food101": ("food101", FOOD101, ["cheese plate", "cheesecake"]),
}


@pytest.mark.parametrize("layout", NAMED)
def test_class_names(tmp_path, benchmark, layout):
    name, files, expected = NAMED[layout]
    data = opened(tmp_path, files, name)
    assert data.names == expected
    assert ImageSubset(data, -1, np.arange(2), benchmark.network).images(0).shape[::3] == (2, 3)


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("mine", {"a.parquet": parquet()}, "does not name all its classes"),
        ("mine", each("0/1.png", "1/1.png"), "does not name all its classes"),
        ("mine", each("n99999999/1.png", "a/1.png"), "not among ImageNet's"),
        ("mine", {"a.npz": npz(np.zeros((2, 8, 8, 3)), classes=["a", "b"])}, "values from 0 to 255"),
        ("mine", each("a/1.png") | {"b/1.png": PIXEL[:60]}, r"Cannot read b/1\.png"),
        ("objectnet", each("a/1.png", "b/1.png"), "lacks ObjectNet's mappings"),
        ("mine", {name: file for name, file in FOOD101.items() if "cake/2" not in name}, r"listed in test\.json"),
    ],
)
def test_bad_data(tmp_path, benchmark, name, files, message):
    with pytest.raises(InputError, match=message):
        ImageSubset(opened(tmp_path, files, name), -1, np.arange(2), benchmark.network)


def test_an_archive_with_a_password(tmp_path):
    with zipfile.ZipFile(tmp_path / "objectnet.zip", "w") as archive:
        archive.writestr("a/1.png", PIXEL)
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(InputError, match="has a password"):
        opened(tmp_path, {"readme": ""})


def test_too_many_training_images(root, monkeypatch):
    monkeypatch.setattr("engine.clip.benchmark.MOST_BYTES", 23 * 16 * 16 * 3)
    with pytest.raises(InputError, match=r"24 training images.*Lower --shots"):
        benchmark_for(root)


def test_objectnet_keeps_imagenets_classes_and_loses_its_border(tmp_path, benchmark):
    image = noise_image(12, 12)
    files = {f"objectnet-1.0/images/{name}/1.png": png(image) for name in ("alarm_clock", "air_freshener", "tv")} | {
        "objectnet-1.0/mappings/folder_to_objectnet_label.json": json.dumps(
            {"alarm_clock": "Alarm clock", "air_freshener": "Air freshener", "tv": "TV"}
        ),
        "objectnet-1.0/mappings/objectnet_to_imagenet_1k.json": json.dumps({"Alarm clock": "analog clock", "TV": "tv"}),
    }
    data = opened(tmp_path, files, "objectnet")
    assert data.names == ["alarm clock", "tv"]
    assert (data.decode(0, np.arange(1), benchmark.network)[0].numpy() == image[2:-2, 2:-2]).all()


def test_stl10_downloads_once_and_equals_torchvisions(tmp_path, mirror, monkeypatch):
    from torchvision.datasets import STL10, Food101

    for name, url, checksum in (("stl10", STL10.url, STL10.tgz_md5), ("food101", Food101._URL, Food101._MD5)):
        assert (DOWNLOADS[name].url, DOWNLOADS[name].checksum) == (url, f"md5:{checksum}")
    with pytest.raises(InputError, match=r"HTTP 404.*give stl10=PATH"):
        opened(tmp_path, name="stl10")
    files = {"test_X.bin": noise_image(96, 192).tobytes(), "test_y.bin": bytes([10, 1])}
    folder = write(tmp_path / "data", {f"stl10_binary/{name}": content for name, content in files.items()})
    archive = Path(shutil.make_archive(mirror.root / "stl10_binary", "gztar", folder))
    checksum = f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}"
    monkeypatch.setitem(DOWNLOADS, "stl10", replace(DOWNLOADS["stl10"], checksum=checksum, size=1))
    monkeypatch.setattr(STL10, "_check_integrity", lambda self: True)
    _, data, theirs = opened(tmp_path, name="stl10"), opened(tmp_path, name="stl10"), STL10(folder, "test")
    assert mirror.asked == ["stl10_binary.tar.gz"] * 2 and data.labels[0].tolist() == theirs.labels.tolist()
    assert (data._listing.splits[0].inputs[1] == np.asarray(theirs[1][0])).all() and data.names[9] == "truck"


def test_the_samples(samples, tmp_path):
    feature_cache = FeatureCache(Cache(), CPU, lambda phase, share: None)
    data = DataSet(
        NamedDataSet.parse(str(samples / "data/tiny-imagenet-sample.zip")), Downloader(tmp_path), feature_cache, False
    )
    assert [len(each) for each in data.labels] == [3000, 600] and data.names[:2] == ["goldfish", "American bullfrog"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forget": "class:airplan"}, "Unknown class 'airplan'. Did you mean airplane"),
        ({"forget": "class:10"}, "classes 0 to 9"),
        ({"forget": "random:10%"}, "CLIP forgets whole classes"),
        ({"forget": "cat", "retain": "dog, Cat"}, "cat cannot be both"),
        ({"forget": ",".join(map(str, range(10)))}, "covers every class"),
        ({"datasets": "food101,imagenet"}, "imagenet cannot be downloaded freely.*imagenet=FOLDER"),
        ({"datasets": "stl10,objectnet=/no/such"}, "There is no file or folder /no/such"),
        ({"datasets": "food11"}, "Did you mean food101"),
        ({"datasets": "stl10,stl10=."}, "Two data sets are called stl10"),
        ({"data": "mine.py:load"}, "not from a function"),
        ({"prompt": "a photo"}, "The prompt needs {}"),
        ({"models": 20}, "models must be at most 1"),
        ({"draw": 2}, "takes no --draw"),
        ({"options": {"vocabulary": "nowhere.txt"}}, "vocabulary must be a file that exists"),
    ],
)
def test_mistakes_are_refused_before_a_job_is_queued(changes, message):
    with pytest.raises(InputError, match=message):
        make_request(CATALOG, "clip", "iced", **changes)


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(rules, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "\.\[clip\]"'):
        make_request(CATALOG, "clip", "finetune")


def test_an_unknown_class_among_many_gets_the_nearest():
    names = [*(f"thing {at}" for at in range(20)), "Golden Retriever", "Labrador Retriever"]
    with pytest.raises(InputError, match="The nearest of 22 are: golden retriever, labrador retriever"):
        chosen_classes(["retriever"], [], names)


def test_a_class_by_name_folder_or_number_is_one_benchmark_and_a_list_is_a_group(root, benchmark, tmp_path):
    assert request_for(root, forget=" Class: Sea_Lion , cat,").forget.words == "class:cat,sea_lion"
    assert (
        benchmark_for(root, forget="class:sea lion").fingerprint
        == benchmark_for(root, forget="3").fingerprint
        != benchmark.fingerprint
    )
    moved, other = (
        shutil.copytree(root / "foods", tmp_path / "a/foods"),
        write(tmp_path / "b/foods", folders(FOODS, 4, 9)),
    )
    benchmarks = [benchmark_for(root, datasets=str(each)) for each in (moved, other, "none")]
    assert {each.fingerprint for each in benchmarks} == {benchmark.fingerprint}
    assert benchmarks[0].group == benchmark.group != benchmarks[1].group and benchmarks[2].group == "no other data sets"


def test_a_subgroup_among_its_own_data_set(root, tmp_path):
    pets = str(write(tmp_path / "pets", folders(PETS, 6)))
    assert len(benchmark_for(root, data=pets, datasets=pets).tests) == 1
    benchmark = benchmark_for(root, data=pets, datasets=pets, retain="dog", shots=2)
    assert benchmark.tests[0].labels.tolist() == [0] * 4 + [1] * 4 and len(benchmark.tests[1]) == 20
    assert benchmark._train.labels.tolist() == [0, 0, 1, 1] and not {*benchmark._train.positions} & {
        *benchmark.tests[0].positions
    }
    assert benchmark_for(root, subset=3).tests[0].labels.tolist() == [0, 0, 0, 1, 2, 3]
