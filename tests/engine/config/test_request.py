import json
import shlex
from dataclasses import asdict

import numpy as np
import pytest

from engine.config.forget_sets import parse_forget_set
from engine.config.request import Request, make_request
from engine.errors import InputError

LABELS = np.arange(200) % 10


def indices(words):
    return parse_forget_set(str(words), 10, 200).indices(LABELS, lambda: -np.arange(200.0))


def test_each_kind_of_forget_set():
    assert indices("class:3") == list(range(3, 200, 10))
    assert indices(" Class: 2, 1,2") == indices("class:1,2")
    assert indices("hardest:3") == [197, 198, 199]
    assert len(set(indices("random:10%"))) == 20
    assert indices("random:5@1") == indices("random:5") != indices("random:5@2")


def test_the_same_words_give_the_same_indices_in_every_release():
    assert indices("random:5") == [96, 100, 118, 145, 176]


@pytest.mark.parametrize(
    "content",
    ["3\n1\n20\n", "3, 1, 20", "[3, 1, 20]", '\ufeffindex\r\n"3"\r\n\r\n 1 \r\n20', "# mine\n3.0 1.0 2.000e+01"],
)
def test_index_files_as_people_save_them(tmp_path, content):
    (tmp_path / "f.txt").write_text(content, "utf-8")
    assert indices(tmp_path / "f.txt") == [1, 3, 20]


def test_an_array_of_indices(tmp_path):
    np.save(tmp_path / "f.npy", np.array([7, 2]))
    assert indices(tmp_path / "f.npy") == [2, 7]
    np.save(tmp_path / "f.npy", LABELS == 3)
    with pytest.raises(InputError, match="bool"):
        indices(tmp_path / "f.npy")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("1\n200", "0 to 199"),
        ("-1", "0 to 199"),
        ("1\nx", "line 2"),
        ("1.5", "not an index"),
        ("1,050", "not an index"),
        ("1\n1\n0", "repeats"),
        (",index\n0,5\n1,7", "one column"),
        ("\n".join(map(str, range(200))), "all the training data"),
    ],
)
def test_bad_index_files(tmp_path, content, cause):
    (tmp_path / "f.txt").write_text(content)
    with pytest.raises(InputError, match=cause):
        indices(tmp_path / "f.txt")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("random:0", "empty"),
        ("random:0.1%", "empty"),
        ("class:", "empty"),
        ("random:100%", "all the training data"),
        ("hardest:200", "all the training data"),
        ("class:0,1,2,3,4,5,6,7,8,9", "all the training data"),
        ("class:10", "classes 0 to 9"),
        ("clas:3", "neither a forget set nor a file"),
        ("~nobody-here", "neither a forget set nor a file"),
        ("x" * 400, "neither a forget set nor a file"),
    ],
)
def test_bad_forget_sets(words, cause):
    with pytest.raises(InputError, match=cause):
        indices(words)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "digit"}, "Did you mean digits"),
        ({"method": "finetnue"}, "Did you mean finetune"),
        ({"options": {"epoch": "3"}}, "Did you mean epochs"),
        ({"options": {"lr": "fast"}}, "lr must be a number"),
        ({"options": {"lr": "nan"}}, "finite"),
        ({"options": {"lr": "-1"}}, "at least 0"),
        ({"options": {"epochs": "1.5"}}, "whole number"),
        ({"models": 1}, "at least 2"),
        ({"options": dict.fromkeys(("lr", "epochs"), ",".join(map(str, range(1, 40))))}, "over the limit"),
    ],
)
def test_mistakes_are_named(catalog, changes, message):
    with pytest.raises(InputError, match=message):
        make_request(catalog, **{"task": "digits", "method": "finetune"} | changes)


def test_a_request_survives_json_and_quotes_its_command(catalog, tmp_path):
    path = tmp_path / "it's; $(mine).txt"
    path.write_text("1 2")
    request = make_request(catalog, "digits", "GA", str(path), {"lr": "0.1, 1e-1,0.2"}, seed=4)
    assert [setting["lr"] for setting in request.settings] == [0.1, 0.2]
    assert Request.from_json(json.loads(json.dumps(asdict(request)))) == request
    assert str(path) in shlex.split(request.command(request.settings[0], quick=False))


def npy(header):
    return b"\x93NUMPY\x01\x00v\x00" + header.ljust(117) + b"\n" + bytes(64)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f.npy", npy(b"{'descr': '<i8', 'fortran_order': False, 'shape': (100000000000,)}"), "than file size"),
        ("f.npy", npy(b"{'descr': '<i8', 'fortran_order': False, 'shape': (1" + b"0" * 30 + b",)}"), "Cannot read"),
        ("f.npy", npy(b"{'descr': '<i8', 'fortran_order': False, 'shape': (4,"), "Cannot read"),
        ("f.csv", b"a," * 501 + b"\n1\n2\n", "header of over 1,000 characters"),
    ],
    ids=["too large", "overflowing", "cut short", "text"],
)
def test_huge_and_broken_headers_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        indices(tmp_path / name)
