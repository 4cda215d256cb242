"""The commands for the cache of trained ensembles."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import unknown
from tui.cli.output import Format, FormatOption, print_records, tell
from tui.cli.strict_command import StrictCommand
from tui.formatting.text import file_size

if TYPE_CHECKING:
    from engine.jobs.cache.folder import CacheEntry

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def cache(context: typer.Context, output: FormatOption = Format.TABLE) -> None:
    """Show the cache's disk use, or prune it."""
    if context.invoked_subcommand:
        return
    from engine.jobs.cache.folder import CacheFolder, folder_size
    from store.files import cache_folder, default_home

    folder = CacheFolder(cache_folder(default_home()))
    size = _print_entries(folder.entries(), output)
    tell(f"{size} in {folder.root}. `unlearn-tui cache prune` frees it and keeps every result.")
    for path, more in folder.never_pruned().items():
        tell(f"{file_size(more)} more in {path}, which pruning leaves alone.")
    home = default_home()
    logs = folder_size(home / "jobs") + folder_size(home / "runners")
    tell(f"{file_size(folder_size(home / 'margins'))} of margins in {home / 'margins'}, which belong to the results.")
    tell(f"{file_size(logs)} of logs and copies of your code in {home / 'jobs'}.")


@app.command(cls=StrictCommand)
def prune(
    unused_days: Annotated[float, typer.Option(min=0, help="Only what has not been used for so long.")] = 0,
    task: Annotated[str | None, typer.Option(help="Only this task's ensembles.")] = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Remove cached ensembles, which later runs train again. Results are never removed."""
    from engine.jobs.cache.folder import CacheFolder
    from store.db.database import Store
    from store.db.margins import remove_unnamed_margins
    from store.files import cache_folder

    store = Store()
    folder = CacheFolder(cache_folder(store.home))
    if task and task not in (tasks := {entry.task for entry in folder.entries()}):
        raise unknown("cached task", task, tasks)
    tell(f"Freed {_print_entries(folder.prune(unused_days, task), output)}.")
    remove_unnamed_margins(store)


def _print_entries(entries: "list[CacheEntry]", output: Format) -> str:
    """Prints the entries, and returns their total size in words."""
    records = [
        vars(entry)
        | {"size": file_size(entry.bytes), "used": time.strftime("%F %H:%M", time.localtime(entry.last_used))}
        for entry in entries
    ]
    print_records(records, ["task", "kind", "about", "size", "used"], output)
    return file_size(sum(entry.bytes for entry in entries))
