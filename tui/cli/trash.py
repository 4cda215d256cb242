"""The commands for deleted results."""

from typing import Annotated

import typer

from engine.errors import InputError
from tui.cli.output import Format, FormatOption, print_json, print_records, tell

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def trash(context: typer.Context, output: FormatOption = Format.TABLE) -> None:
    """List deleted results, restore them, or remove them for good."""
    if context.invoked_subcommand:
        return
    from store.db.database import Store
    from store.db.trash import list_trash
    from tui.formatting.trash import methods_text

    records = [
        {"id": each.id} | vars(each) | {"when": each.when, "of": methods_text(each)} for each in list_trash(Store())
    ]
    print_records(records, ["id", "when", "benchmark", "results", "restorable", "of"], output)


@app.command()
def restore(
    deletion_id: Annotated[str, typer.Argument(metavar="ID", help="An id from `trash`.")],
    output: FormatOption = Format.TABLE,
) -> None:
    """Bring deleted results back. Any that has been run or imported again stays in the trash."""
    from store.db.database import Store
    from store.db.trash import find_deletion, list_trash, undo
    from tui.formatting.trash import restored_text

    store = Store()
    deletion = find_deletion(list_trash(store), deletion_id)
    count = undo(store, deletion.deleted)
    if not count:
        raise InputError(restored_text(deletion, count))
    if output is Format.JSON:
        print_json({"benchmark": deletion.benchmark, "restored": count, "left": deletion.results - count})
    else:
        tell(restored_text(deletion, count))


@app.command()
def empty(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Ids from `trash`.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Everything in the trash.")] = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Remove deleted results and their margins for good."""
    from store.db.database import Store
    from store.db.margins import remove_unnamed_margins
    from store.db.trash import find_deletion, list_trash, remove_for_good
    from tui.formatting.text import counted

    if bool(ids) == everything:
        raise InputError("This cannot be undone. Give either ids from `unlearn-tui trash`, or --all.")
    store = Store()
    deletions = list_trash(store)
    count = remove_for_good(store, [find_deletion(deletions, each) for each in ids] if ids else deletions)
    remove_unnamed_margins(store)
    if output is Format.JSON:
        print_json({"removed": count})
    else:
        tell(f"Removed {counted(count, 'result')} for good.")
