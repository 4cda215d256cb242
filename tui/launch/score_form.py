"""The form that scores checkpoints. It checks the paths as they are typed, and closes with the id of the job."""

import asyncio
from collections.abc import Callable, Mapping

from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Input, Static

from engine.config.catalog import Catalog, TaskInfo
from engine.config.families import rules_of
from engine.config.request import CONVENTION, PRECISION, Request
from engine.config.score_request import make_score_request, named_paths
from engine.config.task_options import ORIGINAL, RECIPE
from engine.errors import InputError
from engine.jobs.queue import submit
from engine.jobs.rerun import Draft
from store.db.database import Store
from store.errors import StoreError
from tui.dialogs.base import Dialog, text_input
from tui.dialogs.fields import LAUNCH_KEYS, Field, Section, option_field
from tui.dialogs.picker import Choice
from tui.dialogs.selector import Selector
from tui.formatting.text import counted, plain, plain_lines
from tui.launch.fields import device_field, metric_fields

_UNLEARNED_HELP = "NAME=PATH, where PATH is a file, a folder or a glob. Another line appears for the next one"


class ScoreForm(Dialog[int]):
    """Asks for a task, its options with the original and retrained models, and any number of unlearned ones."""

    AUTO_FOCUS = ""
    BINDINGS = [*LAUNCH_KEYS]

    def __init__(self, store: Store, catalog: Catalog, draft: Draft) -> None:
        super().__init__("Score checkpoints", "↑↓ field · ←→ or space choose · enter score · esc close")
        self._store, self._catalog, self._draft = store, catalog, draft
        self._is_launching = False
        self._about, self._verdict = Static(id="about"), Static(id="verdict")
        tasks = {
            task.name: Choice(task.name, task.name, task.about) for task in catalog.tasks if ORIGINAL in task.options
        }
        if draft.task not in tasks:
            first = catalog.task(next(iter(tasks)))
            self._draft = draft = Draft(first.name, "", first.default_forget)
        self._task_field = Field("task", Selector("Task", list(tasks.values()), draft.task))
        self._forget = Field("forget", text_input(draft.forget))
        self._options = Section(self._option_fields(draft.run_options))
        pairs = [f"{name}={path}" for name, path in draft.unlearned.items()]
        self._unlearned = Section([_unlearned_field(pair) for pair in (*pairs, "")])
        self._metrics = Section(self._metric_fields(str(draft.run_options.get("metrics", "")).split(",")))
        self._precision = option_field(PRECISION, draft.run_options.get(PRECISION.name, PRECISION.default))
        self._device = device_field(catalog, "auto takes the freest GPU, if there is one")

    def body(self) -> ComposeResult:
        what = self._task_field, self._forget, self._options, self._unlearned
        yield VerticalScroll(*what, self._metrics, self._precision, self._device, id="fields", can_focus=False)
        yield self._about
        yield self._verdict

    def on_mount(self) -> None:
        has_references = ORIGINAL.name in self._draft.run_options or self._draft.unlearned
        self.set_focus(self._unlearned.fields[-1].editor if has_references else self._task_field.editor)
        self._check()

    def on_descendant_focus(self) -> None:
        self._show_about()

    async def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if self._unlearned.fields[-1].value:
            self._unlearned.fields.append(_unlearned_field(""))
            await self._unlearned.mount(self._unlearned.fields[-1])
        self._check()

    async def on_selector_changed(self, event: Selector.Changed) -> None:
        if event.selector is self._task_field.editor:
            self._forget.editor.value = self._chosen_task.default_forget
            await self._options.show(self._option_fields({}))
            await self._metrics.show(self._metric_fields([]))
        self._show_about()
        self._check()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._verdict:
            self.action_launch()

    def action_launch(self) -> None:
        if not self._is_launching:
            self._is_launching = True
            self.workers.cancel_group(self, "check")
            self._verdict.update(Content.styled("Checking that the checkpoints fit the model…", "$muted"))
            self.run_worker(self._launch(self._request_maker()))

    async def _launch(self, make: Callable[[], Request]) -> None:
        try:
            request = await asyncio.to_thread(make)
            job_id = await asyncio.to_thread(submit, self._store, self._catalog, request, self._device.value)
        except (InputError, StoreError, OSError) as problem:
            self._is_launching = False
            self._show_problem(problem)
        else:
            if self.is_active:
                self.dismiss(job_id)

    @property
    def _chosen_task(self) -> TaskInfo:
        return self._catalog.task(self._task_field.value)

    def _option_fields(self, values: Mapping[str, object]) -> list[Field]:
        """A recipe trains nothing here, but one that a benchmark was made with is part of it."""
        options = [each for each in self._chosen_task.options if each not in RECIPE or each.name in values]
        if CONVENTION.name in values and values[CONVENTION.name] != CONVENTION.default:
            options.append(CONVENTION)
        return [option_field(option, values.get(option.name, option.default)) for option in options]

    def _metric_fields(self, chosen: list[str]) -> list[Field]:
        metrics = [each for each in self._catalog.metrics_for(self._chosen_task) if each.is_on_request]
        return metric_fields(metrics, chosen)

    def _show_about(self) -> None:
        task, about = self._chosen_task, self._chosen_task.about
        if self._forget.editor.has_focus:
            about = f"What the retrained model never saw: {rules_of(task.family).forget_examples(task)}."
        elif field := next((each for each in self.query(Field) if each.editor.has_focus and each.hint), None):
            about = f"{field.key}: {field.hint}."
        self._about.update(Content(plain(about)))

    def _check(self) -> None:
        if not self._is_launching:
            self.run_worker(self._show_verdict, group="check", exclusive=True)  # type: ignore[arg-type]

    async def _show_verdict(self) -> None:
        """In a thread, since a glob may take a while."""
        try:
            request = await asyncio.to_thread(self._request_maker())
        except (InputError, OSError) as problem:
            self._show_problem(problem)
        else:
            plan = f" {counted(len(request.unlearned), 'row')}: {plain(', '.join(request.unlearned))}."
            self._verdict.update(Content.assemble((" Score ", "bold reverse $primary"), plan))

    def _show_problem(self, problem: Exception) -> None:
        self._verdict.update(Content.styled(f"! {plain_lines(str(problem))}", "$error"))

    def _request_maker(self) -> Callable[[], Request]:
        """For what the fields hold now."""
        task, forget = self._task_field.value, self._forget.value
        pairs = [field.value for field in self._unlearned.fields if field.value.strip()]
        metrics = ",".join(name for name, value in self._metrics.values.items() if value == "true")
        options = self._options.values | {PRECISION.name: self._precision.value, "metrics": metrics}
        return lambda: make_score_request(self._catalog, task, forget, named_paths(pairs), **options)


def _unlearned_field(pair: str) -> Field:
    return Field("unlearned", text_input(pair, "NAME=PATH"), _UNLEARNED_HELP)
