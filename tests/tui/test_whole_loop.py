"""The dashboard with measured results and real jobs."""

import re

from tests.dashboard import dashboard
from tests.terminal import Terminal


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
