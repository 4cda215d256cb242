import pytest

from tests.helpers import cli_error, cli_json


@pytest.mark.parametrize(
    "command",
    ["run digits --method ssd --method=scrub", "sweep digits --method ssd --forget class:1 --forget class:2"],
)
def test_an_option_with_two_values_is_refused(store, command):
    assert "but takes one value" in cli_error(command)
    assert cli_json("jobs") == []


def test_an_option_may_repeat_its_value(store):
    assert cli_json("rank muse --format json") == cli_json("rank muse")
