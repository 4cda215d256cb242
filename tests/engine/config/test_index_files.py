"""A file of indices is one list. What may be something else is refused, with a remedy that works."""

import pytest

from engine.config.index_files import read_indices
from engine.errors import InputError


def read(tmp_path, content, name="forget.csv"):
    (tmp_path / name).write_text(content)
    return read_indices(tmp_path / name, 1000)


@pytest.mark.parametrize(
    "content",
    [
        "0,300\n1,417\n2,542\n",
        "0 300\n1 417\n",
        "0;300;7\n1;417;8\n",
        ",0\n5,300\n7,417\n",
        "0,300\n1,\n2,542\n",
        "[[0, 300], [1, 417]]",
        "[[  0 300]\n [  1 417]]",
        "[0, 300]\n[1, 417]\n",
    ],
)
def test_columns_are_never_merged(tmp_path, content):
    with pytest.raises(InputError, match="one column"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    ["1,2,3,4", "[1 2\n 3 4]", "[\n1,\n2,\n3,\n4\n]", "1, 2, 3,\n4", "[[1], [2], [3], [4]]", "1,\n2,\n3,\n4,"],
)
def test_a_list_may_be_wrapped(tmp_path, content):
    assert read(tmp_path, content) == (1, 2, 3, 4)


def test_the_header_that_pandas_writes_is_not_taken_for_an_index(tmp_path):
    with pytest.raises(InputError, match="pandas"):
        read(tmp_path, "0\n300\n417\n542\n")
    assert read(tmp_path, "index\n300\n417\n") == (300, 417)
    assert read(tmp_path, "index\n0\n300\n") == read(tmp_path, "0\n300\n", "forget.txt") == (0, 300)
