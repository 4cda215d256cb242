"""The import form: it shows how the files are understood, takes corrections, and closes with a benchmark's id."""

import asyncio
from functools import partial
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from store.db.database import Store
from store.errors import StoreError
from store.importing.options import ASK_AGAIN, Options, Topic
from tui.dialogs.base import Dialog, text_input
from tui.dialogs.fields import Field
from tui.dialogs.picker import Picker
from tui.formatting.text import counted, fit, plain
from tui.transfer.widgets import Status, path_input
from tui.widgets.lines import Lines

if TYPE_CHECKING:
    from store.importing.plan import ImportPlan
    from tui.transfer.review import Line

_KINDS = "CSV, Excel, Parquet, JSON, Markdown, LaTeX, HTML, OpenUnlearning folders, margin arrays and .unlearn files."
_KIND_WIDTH, _NAME_WIDTH = 12, 26


class ImportDialog(Dialog[str]):
    """Reads a path, lists what was understood, and imports it when the first line is chosen."""

    DEFAULT_CSS = """
    ImportDialog #dialog Field .hint { display: none; }
    ImportDialog #understood { height: 55vh; margin-top: 1; }
    """
    BINDINGS = [Binding("enter", "accept"), Binding("down", "app.focus_next"), Binding("up", "app.focus_previous")]

    def __init__(self, store: Store) -> None:
        super().__init__("Import", "→ complete · enter read, correct or import · tab field · esc close")
        self._store = store
        self._path = path_input(placeholder="a file, a folder, or a pattern such as runs/*.csv")
        self._benchmark = text_input(placeholder="named after the file")
        self._method = text_input(placeholder="where a file does not name one")
        self._list, self._status = Lines("understood", self._explain), Status()
        self._answers: dict[Topic, str] = {}
        self._plan: ImportPlan | None = None
        self._lines: list[Line] = []
        self._planned_for = ("", "", "")
        self._is_saving = False

    def body(self) -> ComposeResult:
        yield Field("path", self._path)
        yield Field("benchmark", self._benchmark)
        yield Field("method", self._method)
        yield self._list
        yield self._status

    def on_mount(self) -> None:
        self._show(None, [])
        self._status.say(f"Reads {_KINDS}")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._read()

    def on_lines_chosen(self, event: Lines.Chosen) -> None:
        event.stop()
        self.action_accept()

    def action_accept(self) -> None:
        if self._is_saving:
            return
        if self._plan is None or self._typed != self._planned_for:
            self._read()
        elif (line := self._lines[self._list.cursor]).kind == "import":
            self._is_saving = True
            self.run_worker(self._save(self._plan))
        elif line.choices:
            picker = _Asking(line) if line.kind == "question" else Picker(line.name, line.choices)
            self.app.push_screen(picker, partial(self._correct, line))

    @property
    def _typed(self) -> tuple[str, str, str]:
        return self._path.value.strip(), self._benchmark.value.strip(), self._method.value.strip()

    @property
    def _options(self) -> Options:
        method = self._planned_for[2]
        answers = {topic: answer for topic, answer in self._answers.items() if topic != ASK_AGAIN}
        if method:
            answers["method", ""] = method
        return Options(answers)

    def _correct(self, line: "Line", choice: str | None) -> None:
        if choice is not None:
            topic, answer = line.corrections[choice]
            self._answers[topic] = answer
            self._read(stay=line.kind != "question")

    def _read(self, stay: bool = False) -> None:
        if self._typed[0] and not self._is_saving:
            if self._typed[0] != self._planned_for[0]:
                self._answers = {}
            self._plan, self._planned_for = None, self._typed
            self._status.say("Reading…")
            self.run_worker(self._replan(stay), group="plan", exclusive=True)

    async def _replan(self, stay: bool) -> None:
        try:
            path, benchmark, _ = self._planned_for
            ask_again = ASK_AGAIN in self._answers
            plan, lines = await asyncio.to_thread(_prepare, self._store, path, benchmark, self._options, ask_again)
        except (StoreError, OSError) as problem:
            self._answers = {}
            self._show(None, [])
            self._status.say(problem, is_error=True)
            return
        asking = next((at for at, line in enumerate(lines) if line.kind == "question"), None)
        self._show(plan, lines, asking if asking is not None else self._list.cursor if stay else 0)
        if plan.ready or asking is not None:
            self._list.focus()
        if asking is not None and self.is_active and plan.question and plan.question[1].topic not in self._answers:
            self.action_accept()

    async def _save(self, plan: "ImportPlan") -> None:
        from tui.transfer.review import review
        from tui.transfer.steps import carry_out

        self._status.say("Scoring the margins…" if any(item.margin_sets for item in plan.ready) else "Importing…")
        try:
            outcomes = await asyncio.to_thread(carry_out, self._store, plan)
        except (StoreError, OSError) as problem:
            self._status.say(problem, is_error=True)
            return
        finally:
            self._is_saving = False
        if not outcomes:
            self._show(plan, review(plan))
            return
        changed = sum(len(each.item) for each in outcomes if each.change in ("added", "replaced"))
        self.notify(f"Imported {counted(changed, 'result')}." if changed else "Imported already.")
        for item in plan.refused[:3]:
            self.notify(plain(f"Not imported: {item.path.name}: {item.problem}"), severity="error", markup=False)
        if self.is_active:
            self.dismiss(outcomes[0].item.benchmark)

    def _show(self, plan: "ImportPlan | None", lines: "list[Line]", cursor: int = 0) -> None:
        self._plan, self._lines = plan, lines
        self._list.fill(len(lines), self._draw, cursor, "Type a path and press enter to see how it is understood.")
        if lines:
            self._explain(self._list.cursor)

    def _explain(self, index: int) -> None:
        line = self._lines[index]
        if line.kind == "import":
            self._status.say(f"Enter imports {line.name}. To correct a line below first, move to it and press enter.")
        elif not self._is_saving:
            text = ": ".join(filter(None, [line.name, line.about])).rstrip(".")
            if not text.endswith("?"):
                text += "."
            if line.choices:
                text += " Enter changes it."
            self._status.say(text, is_error=line.kind == "refused")

    def _draw(self, index: int, is_top: bool) -> list[Text]:
        line, colours = self._lines[index], self.app.theme_variables
        kinds = {"import": f"bold {colours['primary']}", "refused": colours["error"], "question": colours["warning"]}
        width = self._list.size.width - _KIND_WIDTH - 2
        name = fit(plain(line.name), _NAME_WIDTH if line.about else width)
        about = fit(plain(line.about), width - _NAME_WIDTH - 1) if line.about else ""
        return [
            Text.assemble(
                (fit(line.kind, _KIND_WIDTH), kinds.get(line.kind, colours["muted"])),
                (name, "bold" if line.kind in ("import", "file") else ""),
                (f" {about}", colours["muted"]),
            )
        ]


class _Asking(Picker):
    """The answers to a question, with the question under them."""

    def __init__(self, line: "Line") -> None:
        super().__init__(line.name, line.choices)
        self._question = Status()
        self._question.say(line.about)

    def body(self) -> ComposeResult:
        yield from super().body()
        yield self._question


def _prepare(
    store: Store, typed: str, benchmark: str, options: Options, ask_again: bool
) -> "tuple[ImportPlan, list[Line]]":
    """Runs in a thread, imports included."""
    from tui.transfer.review import review
    from tui.transfer.steps import prepare

    # A file dropped on a terminal arrives in quotes.
    name = str(Path.home()) + typed[1:] if typed.partition("/")[0] == "~" else typed.strip("'\"")
    names = [name] if Path(name).exists() else sorted(glob(name, recursive=True)) or [name]  # noqa: PTH207
    plan = prepare(store, list(map(Path, names)), options, benchmark or None, ask_again)
    return plan, review(plan)
