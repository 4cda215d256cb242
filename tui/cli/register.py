"""The commands that give the user's own methods, models and data a name."""

from typing import Annotated

import typer

from engine.errors import InputError
from tui.cli.output import Format, FormatOption, print_records, tell


def register(
    kind: Annotated[str | None, typer.Argument(help="method, model or data.")] = None,
    source: Annotated[str | None, typer.Argument(help="FILE.py:FUNCTION.")] = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Add your own method, model or data to the launch form. With no arguments, list them."""
    from engine.jobs import registry
    from engine.jobs.catalog import load_catalog
    from store.db.database import Store

    store = Store()
    if kind is None:
        listed = registry.read_registry(store).items()
        records = [{"kind": kind, "name": name, "source": each[name]} for kind, each in listed for name in each]
        print_records(records, ["kind", "name", "source"], output)
    elif source is None:
        raise InputError("Name a kind and a function, as in `register method my_file.py:my_function`.")
    else:
        name = registry.register(store, load_catalog(store), kind, source)
        tell(f"Registered. It is in the launch form, and --{kind} {name} runs the file as it is at that time.")


def unregister(name: Annotated[str, typer.Argument(help="A name that `register` lists.")]) -> None:
    """Take a registered name away. Its file and its results stay."""
    from engine.jobs import registry
    from store.db.database import Store

    registry.unregister(Store(), name)
