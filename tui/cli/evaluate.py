"""The commands that list methods and run them."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import InputError
from tui.cli.output import Format, FormatOption, print_json, print_records, tell

if TYPE_CHECKING:
    from engine.request import Request

Task = Annotated[str, typer.Argument(help="Such as digits.")]
Method = Annotated[str, typer.Option(help="A name from `methods`.")]
Forget = Annotated[
    str | None,
    typer.Option(help="class:3, class:0,1, random:100, random:10%, hardest:50 or a file of indices."),
]
Options = Annotated[list[str] | None, typer.Option("--set", metavar="K=V", help="An option of the method.")]
Models = Annotated[int, typer.Option(help="Models in each ensemble.")]
Seed = Annotated[int, typer.Option(help="Seeds the method, not the originals or oracles.")]
Draw = Annotated[int, typer.Option(help="Which independent set of originals and oracles.")]
Convention = Annotated[str, typer.Option(help="default or easydub.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
GroupSize = Annotated[int, typer.Option(help="Models run at once; 0 leaves it to the task.")]
Again = Annotated[bool, typer.Option("--again", help="Run even what the store already holds.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the job's id and return at once.")]


def methods(output: FormatOption = Format.TABLE) -> None:
    """List the methods and their options."""
    from engine.jobs.catalog import load_catalog
    from store.database import Store

    records = [
        asdict(method) | {"defaults": " ".join(f"{option.name}={option.default}" for option in method.options)}
        for method in load_catalog(Store()).methods
    ]
    print_records(records, ["name", "family", "fidelity", "defaults"], output)


def run(
    task: Task,
    method: Method,
    forget: Forget = None,
    options: Options = None,
    models: Models = 100,
    quick: Annotated[bool, typer.Option("--quick", help="Unlearn 10 models and estimate the score.")] = False,
    seed: Seed = 0,
    draw: Draw = 1,
    convention: Convention = "default",
    device: Device = "auto",
    group_size: GroupSize = 0,
    again: Again = False,
    detach: Detach = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Evaluate one method. Ctrl-C cancels the job; a lost connection does not."""
    sizes = {"models": models, "seed": seed, "draw": draw, "convention": convention, "group_size": group_size}
    request = _request(task, method, forget, options, quick, again, sizes)
    if request.is_sweep:
        raise InputError("`run` takes one value for each option, with a point for decimals. `sweep` takes lists.")
    _launch(request, device, detach, output, one_row=True)


def sweep(
    task: Task,
    method: Method,
    forget: Forget = None,
    options: Annotated[list[str] | None, typer.Option("--set", metavar="K=V1,V2", help="Values to try.")] = None,
    models: Models = 100,
    promote: Annotated[int, typer.Option(help="Most settings to run in full; their number runs them all.")] = 3,
    seed: Seed = 0,
    draw: Draw = 1,
    convention: Convention = "default",
    device: Device = "auto",
    group_size: GroupSize = 0,
    again: Again = False,
    detach: Detach = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Estimate every setting of a grid, then run the best few in full."""
    sizes = {"models": models, "seed": seed, "draw": draw, "convention": convention, "group_size": group_size}
    request = _request(task, method, forget, options, not promote, again, sizes | {"promote": promote})
    _launch(request, device, detach, output, one_row=False)


def _request(
    task: str,
    method: str,
    forget: str | None,
    options: list[str] | None,
    quick: bool,
    again: bool,
    sizes: dict[str, object],
) -> "Request":
    from engine.jobs.catalog import load_catalog
    from engine.request import make_request
    from store.database import Store

    values: dict[str, str] = {}
    for pair in options or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, as in --set lr=0.1, not {pair!r}.")
        if name in values:
            raise InputError(f"--set names {name} twice. To try several values, sweep over {name}=V1,V2.")
        values[name] = value
    return make_request(load_catalog(Store()), task, method, forget, values, quick, again, **sizes)


def _launch(request: "Request", device: str, detach: bool, output: Format, one_row: bool) -> None:
    from engine.jobs.catalog import load_catalog
    from engine.jobs.queue import submit
    from store.database import Store

    store = Store()
    job_id = submit(store, load_catalog(store), request, device)
    if detach:
        print_json({"id": job_id}) if output is Format.JSON else print(job_id)
        tell(f"Job {job_id} is queued. `unlearn-tui jobs` and the dashboard show its progress.")
        return

    from store.board import load_board
    from store.ranking import Ranking, View
    from tui.cli.progress import wait_for
    from tui.cli.ranking_output import print_ranking

    outcome = wait_for(store, job_id).outcome
    ranking = Ranking(load_board(store, outcome["benchmark"]), View())
    rows = ranking.rows_of(outcome["results"])
    if one_row and output is Format.JSON:
        print_json(rows[0].to_json())
    else:
        print_ranking(ranking, output, outcome["results"])
    if outcome["reused"]:
        tell(f"{outcome['reused']} of {len(rows)} came from the store. --again runs them anew.")
    for note in rows[0].result.details["notes"]:
        tell(note)
