"""A group is one, however it is spelled."""

import pytest

from store.importing.deciding.groups import group_key


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        ("Café.", "CAFE\u0301", True),
        ("forget10, Tiny-1B", "tiny-1b, Forget10", True),
        ("CIFAR-10 random", "random_cifar10", True),
        ("phi-1_5", "phi-15", False),
        ("forget 1, retain 10", "forget 10, retain 1", False),
        ("mnist to svhn", "svhn to mnist", False),
        ("shift -1", "shift 1", False),
    ],
)
def test_spellings(first, second, is_one):
    assert (group_key(first) == group_key(second)) == is_one


def test_a_later_file_joins_the_group_that_the_benchmark_has(write, bring):
    bring(write("dataset,model,method,RA\nBirds,RN50,Retrain,99\nBirds,RN50,FT,98\n", "a.csv"), benchmark="b")
    board = bring(write("model,dataset,method,RA\nrn50,BIRDS,GA,90\n", "b.csv"), benchmark="b")
    assert {each.group for each in board.results} == {"Birds, RN50"} and "--role" not in board.summary


def test_values_that_change_columns_are_other_groups(write, bring):
    board = bring(write("dataset,forget set,method,RA\ncats,dogs,GA,90\ndogs,cats,GA,80\n"))
    assert [each.group for each in board.results] == ["cats, dogs", "dogs, cats"]


@pytest.mark.parametrize(
    "content",
    ["dataset,method,RA\nA,GA,9\n,FT,8\nB,GA,7\n,FT,6\n", "method,RA\nA,\nGA,9\nFT,8\nB,\nGA,7\nFT,6\n"],
)
def test_a_spreadsheet_names_a_group_once(write, bring, content):
    assert [each.group for each in bring(write(content)).results] == ["A", "A", "B", "B"]


def test_a_title_and_a_closing_note_make_no_group(write, bring):
    assert bring(write("Week 3\nmethod,RA\nGA,90\nSee the log\n")).results[0].group == ""
