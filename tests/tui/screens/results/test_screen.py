import asyncio
import json
import subprocess
import sys

import pytest
from textual.events import Paste

from store.db import trash
from store.ranking.board import load_board
from tests.dashboard import dashboard
from tests.helpers import ROOT, add_results, result

SETTINGS = [
    result(name, {"lr": lr, "seed": seed, "batch": 64}, klom=klom + seed / 10, acc_retain=99, cost=10 * lr)
    for name, lr, klom in (("alpha", 1, 3), ("alpha", 2, 1), ("beta", 3, 2))
    for seed in (0, 1)
]

WRITER = """
import sys
from store.db.database import Store
from tests.helpers import add_results, result
store = Store()
for number in range(8):
    add_results(store, [result(f"writer {sys.argv[1]}", {"number": number}, klom=5 + number)])
"""


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_the_published_leaderboards_are_there_at_once(store, size):
    async with dashboard(store, size) as user:
        await user.sees("CIFAR-10 (Df)", "Tiny-ImageNet", "CLIP aggregate", "MUSE", "utility not reported")
        await user.press("]")
        await user.sees("1  DELETE", "the source states higher is better")
        await user.press("d")
        await user.sees("1  Spotter", "as the source states")


async def test_filtering_as_you_type(store):
    async with dashboard(store) as user:
        await user.opens("muse")
        await user.type("mpriv", "enter")
        await user.sees("PrivLeak →0")
        await user.type("/meth")
        await user.sees("tab  method:")
        await user.until(lambda: user.screen.count("method:") == 2)
        await user.press("tab")
        await user.type("mox alpha>")
        await user.sees("method:mox alpha>", "needs a value")
        assert user.methods == ["MOX"] * 7
        await user.type("3", "enter")
        await user.sees("2 of 41 shown", "alpha=4", "alpha=8")
        await user.type("/ zzz")
        await user.sees("No result passes the filter")
        await user.press("enter", *"cryxpv234", "1", "escape")
        await user.sees("41 results")


async def test_keys_that_arrive_together_reach_what_the_earlier_ones_opened(store):
    add_results(store, SETTINGS)
    async with dashboard(store) as user:
        await user.burst(*"/xXq", "escape", *"bmuse", "enter", *"/mox", "enter", *"mpriv", "enter", *"j ")
        assert (user.session.view.filter, user.session.view.metric) == ("mox", "privleak")
        assert [each.metrics["privleak"] for each in user.session.marked] == [-19.8]
        await user.burst(*"nretrain", "enter")
        await user.sees("‹ retrain ›")
    assert len(load_board(store, "mine")) == len(SETTINGS)


async def test_the_filter_picker_lists_values_with_counts(store):
    async with dashboard(store) as user:
        await user.opens("clip-aggregate")
        await user.type("frn101")
        await user.sees("backbone = RN101")
        await user.press("enter")
        await user.sees("backbone=RN101", "8 of 16 shown")


async def test_folding_best_sorting_and_columns_are_restored_at_the_next_start(store):
    add_results(store, SETTINGS)
    async with dashboard(store) as user:
        await user.sees("lr=2 seed=0")
        assert "batch" not in user.screen.partition("╰")[0]
        await user.press("z")
        await user.sees("1.05 ±0.07 sd", "2 seeds")
        await user.press("B")
        assert user.methods == ["alpha", "beta"]
        await user.type("slr", "enter", *"slr", "enter")
        await user.until(lambda: user.methods == ["beta", "alpha"])
        await user.sees("Cost")
        await user.type("Ccost", "enter", "escape", "t", "j")
        assert "Cost" not in user.screen
    async with dashboard(store) as user:
        await user.sees("seeds folded", "sorted by lr ▼")
        assert (user.methods, user.session.cursor, user.app.theme) == (["beta", "alpha"], 1, "light")
        assert "Cost" not in user.screen


async def test_a_paste_that_is_too_long_for_a_filter_is_refused(store):
    add_results(store, SETTINGS)
    async with dashboard(store) as user:
        await user.type("/alpha")
        user.app.post_message(Paste("x" * 1_000_000))
        await user.sees("at most 1,000 characters")
        assert user.app.focused.value == "alpha"


async def test_an_unknown_metric_is_unranked_until_it_is_given_a_direction(store):
    add_results(store, [result("far", gap=-3), result("near", gap=4)])
    async with dashboard(store) as user:
        await user.sees("direction unknown")
        await user.type("dnearest a", "enter")
        await user.sees("The best value")
        await user.type("5", "enter")
        await user.sees("1  near", "nearest 5 is best")


async def test_deleting_with_undo(store):
    add_results(store, SETTINGS)
    async with dashboard(store) as user:
        await user.press("z", "x")
        await user.sees("Deleted 2 results")
        await user.press("X", "y")
        await user.until(lambda: user.session.benchmark.id == "cifar10-df")
        await user.press("x")
        await user.sees("Published results")
        await user.press("u")
        await user.sees("Restored 4 results")
        await user.press("u")
        await user.until(lambda: len(user.session.board) == 6 and user.session.benchmark.id == "mine")


async def test_a_benchmark_is_deleted_only_on_a_yes_and_comes_back_after_a_restart(store):
    add_results(store, SETTINGS)
    async with dashboard(store) as user:
        await user.burst("x", "X", "enter")
        await user.sees("Delete mine, with its 5 results?")
        await user.press("escape")
        assert len(load_board(store, "mine")) == 5
        await user.burst("X", "y")
        await user.sees("Deleted 5 results")
    async with dashboard(store) as user:
        await user.press("U")
        await user.sees("5 results · alpha, beta", "1 result · alpha")
        await user.press("down", "enter")
        await user.sees("Restored 1 result to mine")
        await user.press("u")
        await user.sees("6 results")


async def test_choosing_a_metric_of_a_benchmark_that_has_gone_meanwhile_gets_a_message(store):
    add_results(store, SETTINGS)
    async with dashboard(store) as user:
        await user.type("mcost")
        await asyncio.to_thread(trash.delete, store, "mine")
        await user.until(lambda: user.session.benchmark.id == "cifar10-df")
        await user.press("enter")
        await user.sees("Unknown metric 'cost'")


async def test_names_show_as_plain_text_everywhere(store):
    names = ["[bold red]x[/]", "[/]", "a\x1b[31mb\n", "名前🙂"]
    results = [
        result(name, {name: name}, group="[@click=quit]g", klom=at, cost=9 - at, **{"[i]m": 1})
        for at, name in enumerate(names)
    ]
    add_results(store, results, benchmark="[b]ench[/x]")
    async with dashboard(store, (160, 40)) as user:
        await user.sees("[bold red]x[/]", "a\\x1b[31mb\\n", "名前🙂", "[@click=quit]g", "[i]m", "[b]ench[/x]")
        for keys in (["space", "space", "c"], ["enter"], ["f"], ["m"], ["b"], ["r"], ["3"], ["2"]):
            await user.press(*keys)
            await user.sees("[")
            assert "\x1b" not in user.screen
            await user.press("escape")


async def test_two_dashboards_follow_eight_writers_and_keep_their_cursor_and_filter(store):
    add_results(store, SETTINGS)
    async with dashboard(store) as first, dashboard(store) as second:
        await first.type("/-beta", "enter", "j")
        selected = first.session.row.result.id
        writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(at)], cwd=ROOT) for at in range(8)]
        await asyncio.to_thread(add_results, store, [result("newcomer", klom=0.1)])
        assert [await asyncio.to_thread(writer.wait) for writer in writers] == [0] * 8
        await first.sees("69 of 71 shown", "newcomer")
        await second.sees("71 results")
        assert first.session.row.result.id == selected
        assert not first.app._notifications and not second.app._notifications
    assert len(load_board(store, "mine")) == 71


async def test_help_palette_and_clipboard(store):
    async with dashboard(store) as user:
        await user.press("?")
        await user.sees("Fold seeds into mean", "Choose the metric to rank by")
        await user.type("q:next bench")
        await user.sees("Go to the next benchmark")
        await user.press("enter")
        await user.sees("1  DELETE")
        await user.press("y")
        assert json.loads(user.app.clipboard)["method"] == "DELETE"


async def test_the_mouse_works(store):
    async with dashboard(store) as user:
        await user.pilot.click("#benchmarks", offset=(5, 5))
        await user.sees("VerbMem")
        await user.pilot.click("#table", offset=(10, 5))
        assert user.session.cursor == 2
        await user.pilot.click("#table", offset=(9, 1))
        await user.sees("sorted by method")
        await user.pilot.click("#top", offset=(38, 0))
        await user.sees("No jobs yet. Press n")


async def test_moving_through_a_long_table(store):
    add_results(store, [result(f"m{at}", group=f"g{at // 7}", klom=at) for at in range(700)])
    async with dashboard(store, (80, 24)) as user:
        await user.press("G")
        await user.sees("m699", "g99", "row 700")
        await user.press("pageup", "g")
        await user.sees("m0", "g0", "row 1")


async def test_a_name_and_a_flag_in_the_middle_of_a_long_group_get_room(store):
    results = [result(f"m{at}", klom=at) for at in range(100)]
    results[50:52] = [result("the-longest-name", klom=50), result("m51", flags=("estimate",), klom=51)]
    add_results(store, results)
    async with dashboard(store, (100, 30)) as user:
        await user.press("pagedown", "pagedown", "pagedown")
        await user.sees("the-longest-name", "estimate")
