"""The launch form. It checks what is typed as it is typed, and closes with the id of the job."""

import asyncio
from dataclasses import replace

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Input, Label, Static

from engine.catalog import Catalog
from engine.errors import InputError
from engine.forget_sets import SYNTAX
from engine.jobs.queue import submit
from engine.jobs.rerun import Draft
from engine.options import Option
from engine.request import CONVENTION, DRAW, MODELS, QUICK_MODELS, SEED, Request, make_request
from engine.scoring.noise import noise_warning
from store.database import Store
from store.errors import StoreError
from tui.dialogs.base import Dialog, text_input
from tui.dialogs.picker import Choice
from tui.text import plain
from tui.widgets.selector import Selector

_RUN_OPTIONS = (MODELS, SEED, DRAW, CONVENTION)
_MODES = (
    Choice("quick", "quick", f"unlearn {QUICK_MODELS} models and estimate the score"),
    Choice("full", "full", "unlearn every model"),
)


class Field(Horizontal):
    """A label, an editor and a hint on one line."""

    def __init__(self, key: str, editor: Input | Selector, hint: str = "") -> None:
        super().__init__(Label(Content(plain(key)), classes="key"), editor, Label(Content(plain(hint)), classes="hint"))
        self.key, self.editor, self.hint = key, editor, hint

    @property
    def value(self) -> str:
        return self.editor.value


class LaunchForm(Dialog[int]):
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("enter", "launch", priority=True),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]

    def __init__(self, store: Store, catalog: Catalog, draft: Draft) -> None:
        super().__init__("New evaluation", "↑↓ field · ←→ or space choose · enter launch · esc close")
        self._store, self._catalog, self._draft = store, catalog, draft
        self._is_launching = False
        self._about, self._verdict = Static(id="about"), Static(id="verdict")
        tasks = [Choice(task.name, task.name, task.about) for task in catalog.tasks]
        self._task_field = Field("task", Selector("Task", tasks, draft.task))
        self._forget = Field("forget", text_input(draft.forget), "class:3, random:10%, hardest:50, a file")
        self._method = self._method_field(draft.method)
        self._options = self._option_fields(draft.options)
        self._option_box = Vertical(*self._options, id="options")
        self._mode = Field("mode", Selector("Mode", _MODES, "quick"), "quick estimates from 10 models")
        self._run_options = [
            _field(option, draft.run_options.get(option.name, option.default)) for option in _RUN_OPTIONS
        ]
        devices = ["auto", "cpu", *(f"cuda:{index}" for index in range(len(catalog.gpus)))]
        hint = "auto takes the freest GPU" if catalog.gpus else "there is no GPU here"
        self._device = Field("device", Selector("Device", [Choice(name, name) for name in devices], "auto"), hint)

    def body(self) -> ComposeResult:
        fields = self._task_field, self._forget, self._method, self._option_box, self._mode
        yield VerticalScroll(*fields, *self._run_options, self._device, id="fields", can_focus=False)
        yield self._about
        yield self._verdict

    def on_mount(self) -> None:
        self.set_focus(self._options[0].editor if self._draft.options and self._options else self._method.editor)
        self._check()

    def on_descendant_focus(self) -> None:
        self._show_about()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._check()

    async def on_selector_changed(self, event: Selector.Changed) -> None:
        if event.selector is self._task_field.editor:
            task = self._catalog.task(self._task_field.value)
            self._forget.editor.value = task.default_forget
            names = [method.name for method in self._catalog.methods_for(task)]
            old, self._method = (
                self._method,
                self._method_field(self._method.value if self._method.value in names else names[0]),
            )
            await self.query_one("#fields").mount(self._method, after=old)
            await old.remove()
        if event.selector in (self._task_field.editor, self._method.editor):
            self._options = self._option_fields({})
            await self._option_box.remove_children()
            await self._option_box.mount_all(self._options)
        self._show_about()
        self._check()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._verdict:
            self.action_launch()

    def action_launch(self) -> None:
        if not self._is_launching and (request := self._check()):
            self._is_launching = True
            self.run_worker(self._launch(request))

    async def _launch(self, request: Request) -> None:
        try:
            job_id = await asyncio.to_thread(submit, self._store, self._catalog, request, self._device.value)
        except (InputError, StoreError, OSError) as problem:
            self._is_launching = False
            self._verdict.update(Content.styled(f"! {plain(problem)}", "$error"))
        else:
            if self.is_active:
                self.dismiss(job_id)

    def _method_field(self, name: str) -> Field:
        methods = self._catalog.methods_for(self._catalog.task(self._task_field.value))
        choices = [Choice(method.name, method.name, method.about.partition("\n")[0]) for method in methods]
        return Field(
            "method",
            Selector("Method", choices, self._catalog.method(self._catalog.task(self._task_field.value), name).name),
        )

    def _option_fields(self, values: dict[str, object]) -> list[Field]:
        method = self._catalog.method(self._catalog.task(self._task_field.value), self._method.value)
        return [_field(option, values.get(option.name, option.default), indent="  ") for option in method.options]

    def _show_about(self) -> None:
        task = self._catalog.task(self._task_field.value)
        method = self._catalog.method(task, self._method.value)
        about = f"[{method.fidelity}] {' '.join(method.about.split())}"
        if self._task_field.editor.has_focus:
            about = task.about
        elif self._forget.editor.has_focus:
            about = f"What to forget: {SYNTAX}."
        elif any(field.editor.has_focus for field in self._options):
            about = "Several values, such as 0.01,0.1,0.3, make a sweep. " + about
        self._about.update(Content(plain(f"{self._draft.note} {about}".strip())))

    def _check(self) -> Request | None:
        try:
            request = self._request()
        except (InputError, OSError) as problem:
            self._verdict.update(Content.styled(f"! {plain(problem)}", "$error"))
            return None
        count = len(request.settings)
        plan = "a quick estimate" if request.quick and request.models > QUICK_MODELS else "a full run"
        if request.is_sweep:
            plan = f"a sweep of {count} settings, " + (
                "the best promoted" if request.promote < count else "all in full"
            )
        warning = noise_warning(request.models) or ""
        self._verdict.update(
            Content.assemble((" Launch ", "bold reverse $primary"), f" {plan}. ", (warning, "$warning"))
        )
        return request

    def _request(self) -> Request:
        is_quick = self._mode.value == "quick"
        request = make_request(
            self._catalog,
            self._task_field.value,
            self._method.value,
            self._forget.value,
            {field.key.strip(): field.value for field in self._options},
            quick=is_quick,
            again=False,
            **{field.key: field.value for field in self._run_options},
        )
        return request if is_quick else replace(request, promote=len(request.settings))


def _field(option: Option, value: object, indent: str = "") -> Field:
    choices = option.choices or (("true", "false") if option.kind == "bool" else ())
    text = str(value).lower() if option.kind == "bool" else str(value)
    editor = (
        Selector(option.name, [Choice(each, each) for each in choices], text) if text in choices else text_input(text)
    )
    return Field(indent + option.name, editor, option.help)
