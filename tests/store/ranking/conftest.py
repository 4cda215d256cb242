import pytest

from store.ranking.board import load_board
from tests.helpers import add_results, result


@pytest.fixture
def board(store):
    add_results(
        store,
        [
            result("oracles", role="retrain", klom=0.7, acc_val=97),
            result("GA", {"lr": 0.001, "Backbone": "RN50"}, klom=5, acc_val=91),
            result("GAD", {"lr": 0.01, "Backbone": "RN101"}, klom=4, acc_val=89),
            result("NPO", {"lr": 1e-5, "note": 'two words, "quoted"'}, klom=3, acc_val=95, flags=("estimate",)),
            result("scrub-new", klom=2),
        ],
    )
    return load_board(store, "mine")
