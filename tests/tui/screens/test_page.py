import pytest

from engine.jobs import gpus
from tests.dashboard import dashboard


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


@pytest.mark.parametrize(("width", "shown"), [(80, "GPU 0% 10% 20% 30%"), (160, "GPU3 30% 12/80G")])
async def test_the_top_bar_shows_each_gpu(store, monkeypatch, width, shown):
    monkeypatch.setattr(gpus, "gpus", lambda: [gpus.Gpu(at, str(at), 10 * at, 12 << 30, 80 << 30) for at in range(4)])
    async with dashboard(store, (width, 24)) as user:
        await user.sees(shown)
