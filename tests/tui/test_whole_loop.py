"""The dashboard with measured results and real jobs."""

import csv
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from engine.jobs import gpus
from store.db.margins import save_margins
from store.ranking.board import load_board
from tests.dashboard import dashboard
from tests.helpers import add_results, result
from tests.jobs import submit
from tests.terminal import Terminal
from tui.plots.margins import SplitPlots


async def test_filter_rank_compare_worst_example_and_rerun_by_keys_alone(measured):
    async with dashboard(measured) as user:
        await user.sees("digits class:3", "at floor", "diverged", "estimate", "floor 0.69", "forget margins")
        await user.type("/method:finetune,retrain", "enter", *"mklom_retain", "enter")
        await user.until(lambda: user.session.view.metric == "klom_retain")
        assert user.methods == ["retrain", "finetune"]

        await user.press("space", "space", "c")
        await user.sees("Compare", "retrain", "finetune", "forget margins")
        await user.press("escape", "2")
        await user.sees("Worst examples", "class 3", "forget KLoM by example", "p95")
        first = re.search(r"example \d+ ·", user.screen)[0]
        await user.press("j")
        await user.until(lambda: re.search(r"example \d+ ·", user.screen)[0] != first)

        await user.press("1", "r")
        await user.sees("New evaluation", "quick estimate")
        await user.type("fast")
        await user.sees("lr must be a number")
        await user.press("ctrl+u", *"0.1", "enter")
        await user.until(lambda: user.session.row.result.config.get("lr") == 0.1)
        await user.sees("p promote", "~")
        await user.press("p")
        await user.until(lambda: user.session.row.result.flags == ())
        assert user.session.row.rank == 3 and user.session.view.filter == "method:finetune,retrain"


async def test_a_first_evaluation_from_the_form(store):
    async with dashboard(store, (80, 24)) as user:
        await user.press("n")
        await user.sees("New evaluation")
        await user.type("random-l", "enter")
        await user.sees("reconstruction")
        await user.press("up", *"random:50")
        while user.app.focused.parent.key != "models":
            await user.press("down")
        await user.type("12")
        await user.sees("mostly noise")
        await user.press("enter")
        await user.until(lambda: user.app.jobs)
        await user.press("4")
        await user.sees("random-labels", "Log of job 1")
        await user.sees("done", "Done", seconds=90)
        await user.press("enter")
        await user.sees("digits random:50", "1  random-labels", "forget margins", "oracles")


async def test_a_dashboard_opened_later_cancels_and_retries_a_job(measured, catalog):
    submit(measured, catalog, options={"epochs": 9000})
    async with dashboard(measured, (160, 40)) as user:
        await user.press("4")
        await user.sees("running", "cpu", "finetune: 0 cached", seconds=90)
        await user.press("c")
        await user.until(lambda: user.app.jobs[-1].job.state == "cancelled")
        await user.press("r")
        await user.until(lambda: user.app.jobs[-1].job.is_active)


async def test_the_trade_off_works_on_reported_results_and_saves(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with dashboard(store) as user:
        await user.press("3")
        await user.sees("fewer than two metrics")
        await user.opens("muse")
        await user.sees("Pareto front", "R retrain", "KnowMem Dr")
        await user.press("f")
        assert user.session.row.result.config["type"] == "moment."
        await user.press("right", "X")
        await user.sees("2 at or under 0 left out", "(log)")
        await user.press("w", "enter")
        await user.sees("Saved")
        await user.press("enter")
        await user.sees("41 results · row 4")
    [picture] = tmp_path.glob("*.svg")
    assert "Pareto front" in "".join(ElementTree.parse(picture).getroot().itertext())
    rows = list(csv.reader(picture.with_suffix(".csv").open()))
    assert ["Pareto front", "MOX alpha=4", "54.9", "", "1.2"] in rows


def test_an_examples_histograms_are_exactly_what_klom_compared(measured):
    board = load_board(measured, "digits/class:3")
    for split in ("forget", "retain", "val"):
        plots = SplitPlots(measured, board, [board.result(board.frame["method"].index_of("finetune"))], split)
        assert plots.arrays["klom"][plots.arrays["worst"][0]] == plots.arrays["klom"].max()
        for position in plots.arrays["worst"]:
            p, q = (series.y for series in plots.example(position).series)
            drawn = np.sum(p[p > 0] * np.log(p[p > 0] / np.maximum(q[p > 0], 1e-5)))
            assert drawn == pytest.approx(plots.arrays["klom"][position], abs=1e-4)


@pytest.mark.parametrize("size", [(200, 50), (40, 10)])
async def test_every_row_on_every_screen_at_any_size(measured, size):
    async with dashboard(measured, size) as user:
        await user.press("g", "2")
        for _ in user.methods[1:]:
            await user.press("right", "J")
        await user.sees("diverged")
        await user.press("3", "Y", "left", "up", "X", "g", "4", "1", "right", "right", "left")
        await user.pilot.resize_terminal(100, 30)
        await user.sees("Retain acc")


async def test_missing_margins_get_a_message(measured):
    for path in measured.home.glob("margins/*"):
        path.write_bytes(b"")
    async with dashboard(measured) as user:
        await user.press("2")
        await user.sees("damaged")


async def test_a_text_example_shows_its_tokens_and_its_worst_tokens_histograms(store):
    margins = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
    shared = {"forget/starts": np.array([0, 2, 5]), "forget/examples": np.array([4, 9])}
    texts = [{"prompt": "Born in", "tokens": [" the", " [b]city", " of"]}, {"prompt": "Likes", "tokens": [" a", " b"]}]
    own = {"klom": [0.5, 4.0], "token_klom": [0.5, 0.5, 1.0, 10.0, 1.0], "worst": [1, 0], "margins": margins + 1}
    arrays = {f"forget/{name}": np.array(values) for name, values in own.items()}
    arrays["forget/texts"] = np.frombuffer(json.dumps(texts).encode(), np.uint8)
    details = {"margins": save_margins(store, shared | arrays), "floor": 1.0, "floors": {}}
    details["oracle_margins"] = save_margins(store, shared | {"forget/margins": margins})
    add_results(store, [result("npo", klom=4, details=details)])
    async with dashboard(store, (160, 40)) as user:
        await user.press("2")
        await user.sees("Born in the [b]city of", "example 9, token 2 · KLoM 10.00")
        await user.press("j")
        await user.sees("Likes a b")


@pytest.mark.parametrize(("width", "shown"), [(80, "GPU 0% 10% 20% 30%"), (160, "GPU3 30% 12/80G")])
async def test_the_top_bar_shows_each_gpu(store, monkeypatch, width, shown):
    monkeypatch.setattr(gpus, "gpus", lambda: [gpus.Gpu(at, str(at), 10 * at, 12 << 30, 80 << 30) for at in range(4)])
    async with dashboard(store, (width, 24)) as user:
        await user.sees(shown)


def test_in_a_real_terminal_ascii_no_color_osc_52_and_silence_when_idle(measured):
    with Terminal("--ascii", {"NO_COLOR": "1"}, size=(120, 30)) as terminal:
        terminal.sees("forget margins")
        for key, shown in (("2", "class 3"), ("3", "beaten"), ("4", "Log of job"), ("1", "method")):
            terminal.send(key)
            terminal.sees(shown)
        terminal.read(2)
        assert terminal.output.isascii() and not re.search(rb"\[(\d+;)*[34]8;", terminal.output)
        assert terminal.read(2.5) == b""
        terminal.send("y")
        terminal.sees("\x1b]52;c;")
        terminal.quit()
