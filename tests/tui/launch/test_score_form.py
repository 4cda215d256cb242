import torch

from tests.dashboard import dashboard
from tests.engine.classifier.kit import DIGITS, carry_out


async def test_checkpoints_are_scored_from_the_form_and_their_row_answers_the_keys(store, tmp_path, monkeypatch):
    def submit_here(store, catalog, request, device):
        carry_out(store, request)
        return 1

    monkeypatch.setattr("tui.launch.score_form.submit", submit_here)
    monkeypatch.setattr("engine.jobs.queue.warm_up", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    for name in "orab":
        torch.save(DIGITS.build().state_dict(), f"{name}.pt")
    async with dashboard(store, (80, 24)) as user:
        await user.press("S")
        await user.sees("Score checkpoints")
        await user.burst("down", "down", "down", *"o.pt", "down", *"r.pt", "down", *"mine=a.p")
        await user.sees("! There is no file or folder")
        await user.press("t")
        await user.sees("1 row: mine")
        await user.press("down", *"b.pt")
        await user.sees("2 rows: mine, b")
        await user.press("enter")
        await user.until(lambda: len(user.session.benchmarks) == 5 and user.app.screen is user.app.page)
        await user.opens("digits+checkpoints/class:3")
        await user.sees("Avg gap")
        user.app.move_to(user.methods.index("mine"))
        await user.press("v")
        await user.sees("This row comes from")
        await user.press("y")
        assert user.app.clipboard.startswith(f"unlearn-tui score digits --forget class:3 --unlearned mine={tmp_path}")
        await user.press("2")
        await user.sees("forget margins", "oracles", "Furthest", "this example")
        await user.press("1", "r")
        await user.sees("Score checkpoints", "1 row: mine")
