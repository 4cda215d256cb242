import pytest

from tests.helpers import cli_error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rank mues", "Did you mean muse"),
        ("rank muse --metric privleek", "Did you mean privleak"),
        ("rank muse --filter alpha>", "needs a value"),
        ("run digits --method finetun", "Did you mean finetune"),
        ("run digits --method finetune --set rl=1", "lr"),
        ("run digits --method finetune --set lr", "NAME=VALUE"),
        ("run digits --method finetune --set lr=0,1", "sweep"),
        ("run digits --method finetune --forget random:0", "empty"),
        ("run digits --method finetune --forget random:100%", "all the training data"),
        ("jobs log 9", "no job 9"),
    ],
)
def test_mistakes_get_a_short_message(store, arguments, message):
    assert message in cli_error(arguments)


def test_the_dashboard_asks_for_a_terminal(store):
    assert "needs a terminal" in cli_error([])
