"""The dashboard. It wires the screens to the session, and does nothing else."""

import asyncio
import os
from collections.abc import Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App
from textual.binding import Binding
from textual.filter import LineFilter
from textual.timer import Timer

from engine.errors import InputError
from store.errors import StoreError
from store.ranking.table import Ranking
from tui.dialogs.picker import Choice
from tui.dialogs.reading import Reading
from tui.formatting.text import Palette, counted, plain
from tui.launch.launcher import Launcher
from tui.screens.page import PAGES, Page
from tui.screens.results import ResultsPage
from tui.shell.help import commands, help_page
from tui.shell.key_order import KeyOrder
from tui.shell.themes import DARK, LIGHT, AsciiOnly, palette_of
from tui.state.poller import GpusChanged, JobsChanged, Poller, PollFailed, ResultsChanged, WaitingChanged
from tui.state.session import Session

if TYPE_CHECKING:
    from engine.jobs.queue import JobStatus

_SETTLING_SECONDS = 0.5
# Made as needed. Those that wait for a held store must leave some for filtering and plotting.
_MOST_THREADS = 1000


def _page(module: str, name: str) -> Page:
    return getattr(import_module(f"tui.screens.{module}"), name)()


class Dashboard(App[None], inherit_bindings=False):
    TITLE = "unlearn-tui"
    CSS_PATH = "app.tcss"
    # Textual's fills its list in the background, and so fails on keys that arrive with the colon.
    ENABLE_COMMAND_PALETTE = False
    MODES = {
        "margins": partial(_page, "margins", "MarginsPage"),
        "tradeoff": partial(_page, "tradeoff", "TradeOffPage"),
        "jobs": partial(_page, "jobs", "JobsPage"),
    }
    BINDINGS = [
        *(
            Binding(str(number), f"go('{name}')", title, show=False, tooltip=f"Go to {title}")
            for number, (name, title) in enumerate(PAGES.items(), start=1)
        ),
        Binding("n", "new", "New", tooltip="Launch an evaluation or a sweep"),
        Binding("b", "pick_benchmark", "Benchmark", show=False, tooltip="Choose a benchmark"),
        Binding(
            "right_square_bracket",
            "step_benchmark(1)",
            "Next benchmark",
            show=False,
            tooltip="Go to the next benchmark",
        ),
        Binding(
            "left_square_bracket",
            "step_benchmark(-1)",
            "Previous benchmark",
            show=False,
            tooltip="Go to the previous benchmark",
        ),
        Binding("i", "import", "Import", show=False, tooltip="Import result files"),
        Binding("t", "switch_theme", "Theme", show=False, tooltip="Switch between dark and light"),
        Binding("colon,ctrl+p", "pick_command", "Commands", show=False, tooltip="Search all the commands"),
        Binding("question_mark", "help", "Help", tooltip="List the keys"),
        Binding("q,ctrl+c", "quit", "Quit", tooltip="Quit; jobs go on running"),
        Binding("ctrl+q", "quit", priority=True, show=False),
    ]

    def __init__(self, session: Session, ascii_only: bool = False) -> None:
        self.ascii_only, self._ascii_filter = ascii_only, AsciiOnly()
        if session.preferences.page not in PAGES:
            session.preferences.page = "results"
        self.DEFAULT_MODE = session.preferences.page  # type: ignore[misc]
        # With ANSI colours, Textual answers NO_COLOR with the terminal's own colours instead of greys.
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.animation_level = "none"
        self.session = session
        self.jobs: list[JobStatus] = []
        self.gpus: list[str] = []
        self.poller = Poller(session.store, self.post_message)
        self.launcher = Launcher(self)
        self.key_order = KeyOrder(self, super().on_event, self._is_opening)
        self._wanted: tuple[str, str | None] | None = None
        self._holding_keys = 0
        self._saving: Timer | None = None
        self._changing = asyncio.Lock()
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        # Assigning the theme would parse every style sheet twice more before the first paint.
        self.set_reactive(App.theme, (DARK if session.preferences.dark else LIGHT).name)
        self.stylesheet.set_variables(self.get_css_variables())
        self.add_mode("results", partial(ResultsPage, session))

    @property
    def palette(self) -> Palette:
        return palette_of(self.current_theme)

    @property
    def page(self) -> Page:
        page = self.screen_stack[0]
        assert isinstance(page, Page)
        return page

    def on_load(self) -> None:
        # From Python 3.12 Textual starts tasks eagerly, and then mounts a page's inputs before it has a screen.
        asyncio.get_running_loop().set_task_factory(None)
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MOST_THREADS))

    def on_mount(self) -> None:
        self.session.store.lock.on_waiting = lambda waiting: self.post_message(WaitingChanged())
        self.set_timer(_SETTLING_SECONDS, self._get_ready)
        self.call_after_refresh(self.run_worker, self.poller.run, group="poller", thread=True)

    def on_unmount(self) -> None:
        self.poller.stop()
        self.session.store.lock.give_up()
        self.session.save()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded and event.key != "ctrl+q":
            self.key_order.add(event)
        else:
            await super().on_event(event)

    @property
    def _destination(self) -> tuple[str, str | None]:
        """The benchmark and result that are being loaded, or else the benchmark on show."""
        return self._wanted or (self.session.benchmark.id, None)

    def _is_opening(self) -> bool:
        if self.session.store.lock.waiting:
            return False
        is_switching = self._destination[0] != self.session.benchmark.id
        return self.launcher.is_opening_form or self._holding_keys > 0 or is_switching

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *[self._ascii_filter] * self.ascii_only]

    def show(self) -> None:
        self.page.show()
        self._remember()

    def tell(self, message: str, is_error: bool = False) -> None:
        self.notify(
            plain(message), severity="error" if is_error else "information", timeout=10 if is_error else 4, markup=False
        )

    def attempt(self, work: Awaitable[object], holds_keys: bool = False) -> None:
        """Runs it in the background. A user's mistake becomes a message. With `holds_keys`, later keys wait for it."""
        self._holding_keys += holds_keys

        async def guarded() -> None:
            try:
                await work
            except (InputError, StoreError, OSError) as problem:
                self.tell(str(problem), is_error=True)
            self._holding_keys -= holds_keys
            self.poller.wake()

        self.run_worker(guarded())

    def move_to(self, index: int) -> None:
        self.session.move_to(index)
        self.launcher.awaited = None
        self._remember()

    async def change_view(self, **changes: Any) -> None:
        """Raises StoreError, and changes nothing, if the new view is wrong."""
        session = self.session
        async with self._changing:
            ranking = await asyncio.to_thread(Ranking, session.board, replace(session.view, **changes))
            keeps_row = changes == {"filter": ""} or changes.keys() <= {"best_only", "fold_seeds"}
            session.show(ranking, session.row.result.id if session.row and keeps_row else None)
            self.show()

    def open_benchmark(self, benchmark: str, select: str | None = None) -> None:
        self.launcher.awaited = None
        self._load(benchmark, select)

    def reload(self) -> None:
        self._load(*self._destination)

    async def reloaded(self) -> None:
        self.reload()
        while self._wanted:
            await asyncio.sleep(0.005)

    def _load(self, benchmark: str, select: str | None) -> None:
        """Requests that come while one is being read are merged, and the latest wins."""
        is_loading, self._wanted = self._wanted is not None, (benchmark, select)
        if not is_loading:
            self.attempt(self._load_wanted())

    async def _load_wanted(self) -> None:
        session = self.session
        try:
            while wanted := self._wanted:
                snapshot = await asyncio.to_thread(session.read, wanted[0])
                async with self._changing:
                    if self._wanted == wanted:
                        board = snapshot.ranking.board
                        if (
                            session.preferences.views.get(board.benchmark.id, snapshot.ranking.view)
                            != snapshot.ranking.view
                        ):
                            snapshot = replace(snapshot, ranking=await asyncio.to_thread(session.rank, board))
                        session.adopt(snapshot, wanted[1])
                        self.show()
                        if wanted[1] and session.ranking.index_of(wanted[1]) is None:
                            self.tell("The result is there, but the filter or view hides it.")
                if self._wanted is wanted:
                    break
        finally:
            self._wanted = None

    def on_results_changed(self, message: ResultsChanged) -> None:
        if message.revision != self.session.revision:
            self.reload()

    def on_jobs_changed(self, message: JobsChanged) -> None:
        self.jobs = message.statuses
        self.launcher.notice(self.jobs)
        self.page.show_jobs()

    def on_gpus_changed(self, message: GpusChanged) -> None:
        self.gpus = message.summaries
        self.page.show_jobs()

    def on_poll_failed(self, message: PollFailed) -> None:
        self.tell(message.problem, is_error=True)

    def on_waiting_changed(self) -> None:
        self.page.show_notice()
        if (waiting := self.session.store.lock.waiting) and self.screen is not self.page:
            self.tell(waiting, is_error=True)

    def action_go(self, name: str) -> None:
        self.session.preferences.page = name
        self.switch_mode(name)
        self._remember()

    def action_new(self) -> None:
        self.launcher.open_form(self.session.row.result if self.session.row else None)

    def action_import(self) -> None:
        from tui.transfer.import_dialog import ImportDialog

        self.push_screen(ImportDialog(self.session.store), lambda name: self.open_benchmark(name) if name else None)

    def action_pick_benchmark(self) -> None:
        choices = [
            Choice(
                each.id, each.title, f"{each.source} · {counted(each.results, 'result')} · {each.about}".rstrip(" ·")
            )
            for each in self.session.benchmarks
        ]
        self.page.pick("Benchmark", choices, self.open_benchmark, self.session.benchmark.id)

    def action_step_benchmark(self, step: int) -> None:
        ids = [benchmark.id for benchmark in self.session.benchmarks]
        current = self._destination[0] if self._destination[0] in ids else self.session.benchmark.id
        self.open_benchmark(ids[(ids.index(current) + step) % len(ids)])

    def action_switch_theme(self) -> None:
        self.session.preferences.dark = not self.session.preferences.dark
        self.theme = (DARK if self.session.preferences.dark else LIGHT).name
        self.call_after_refresh(self.page.show_all)
        self._remember()

    def action_pick_command(self) -> None:
        offered = {each.about: each for each in commands(self.page) if each.about and each.action != "pick_command"}
        choices = [Choice(about, f"{each.name} ({each.keys[0]})", about) for about, each in offered.items()]
        self.page.pick("Commands", choices, lambda about: self.run_action(offered[about].action, offered[about].node))

    def action_help(self) -> None:
        self.push_screen(Reading("Help", help_page(self.page, self.palette)))

    def _remember(self) -> None:
        """Saves the view once the keys pause, since a lost connection leaves no time to save it."""
        if self._saving:
            self._saving.stop()
        self._saving = self.set_timer(_SETTLING_SECONDS, self.session.save)

    def _get_ready(self) -> None:
        """Once the first table is up: does now what the first filter, plot and form would wait for."""
        board = self.session.board
        self.attempt(asyncio.to_thread(lambda: board.text))
        self.attempt(asyncio.to_thread(import_module, "tui.plots.terminal"))
        self.attempt(self.launcher.catalog())
