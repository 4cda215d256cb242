import numpy as np
import pytest

from store.ranking.board import load_board
from tui.plots.margins import SplitPlots


def test_an_examples_histograms_are_exactly_what_klom_compared(measured):
    board = load_board(measured, "digits/class:3")
    for split in ("forget", "retain", "val"):
        plots = SplitPlots(measured, board, [board.result(board.frame["method"].index_of("finetune"))], split)
        assert plots.arrays["klom"][plots.arrays["worst"][0]] == plots.arrays["klom"].max()
        for position in plots.arrays["worst"]:
            p, q = (series.y for series in plots.example(position).series)
            drawn = np.sum(p[p > 0] * np.log(p[p > 0] / np.maximum(q[p > 0], 1e-5)))
            assert drawn == pytest.approx(plots.arrays["klom"][position], abs=1e-4)
