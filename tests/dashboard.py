"""Drives the dashboard with real key presses, and reads what is on its screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from tui.app import Dashboard
from tui.state.session import Session


class User:
    def __init__(self, pilot):
        self.pilot, self.app, self.session = pilot, pilot.app, pilot.app.session

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def methods(self):
        return [row.result.method for row in self.session.ranking]

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self._settle()

    async def _settle(self):
        await self.until(lambda: self.app.key_order.is_idle)
        await self.pilot.pause()

    async def burst(self, *keys):
        """All at once, as over a slow link."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(events.Key(name, key if len(key) == 1 else None))
        await self.pilot.pause()
        await self._settle()

    async def type(self, text, *then):
        await self.press(*text, *then)

    async def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.03)

    async def sees(self, *texts, seconds=20):
        await self.until(lambda: all(text in self.screen for text in texts), seconds)

    async def opens(self, benchmark):
        await self.type(f"b{benchmark}", "enter")
        await self.until(lambda: self.session.benchmark.id == benchmark, 20)


@asynccontextmanager
async def dashboard(store, size=(120, 40), **options):
    async with Dashboard(Session(store), **options).run_test(size=size, notifications=True) as pilot:
        user = User(pilot)
        await user.sees("1 Results")
        yield user
