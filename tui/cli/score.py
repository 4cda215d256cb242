"""The command that scores checkpoints."""

from typing import Annotated, Any

import typer

from engine.errors import InputError
from tui.cli.evaluate import Forget
from tui.cli.launch_options import run_options, with_scoring_options
from tui.cli.output import Format, print_json, tell


@with_scoring_options
def score(
    task: Annotated[str, typer.Argument(help="A name from `tasks`.")],
    strays: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="NAME=PATH")] = None,
    forget: Forget = None,
    unlearned: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="A file, a folder or a glob to score. Repeat it.")
    ] = None,
    **given: Any,
) -> None:
    """Score and rank checkpoints that you already have. Later ones join the same table."""
    from dataclasses import replace

    from engine.config.score_request import make_score_request, named_paths
    from engine.jobs.catalog import load_catalog
    from engine.jobs.queue import submit
    from store.db.database import Store

    if paths := [each for each in strays or () if "=" not in each]:
        raise InputError(f"{paths[0]} belongs to no option. Put a glob in quotes, as in --retrained 'runs/*.pt'.")
    store, output = Store(), given["output"]
    catalog, named = load_catalog(store), named_paths([*(unlearned or ()), *(strays or ())])
    request = make_score_request(catalog, task, forget, named, **run_options(given))
    job_id = submit(store, catalog, replace(request, again=given["again"]), given["device"])
    if given["detach"]:
        print_json({"id": job_id}) if output is Format.JSON else print(job_id)
        tell(f"Job {job_id} is queued. `unlearn-tui jobs` and the dashboard show its progress.")
        return

    from store.ranking.board import load_board
    from store.ranking.table import Ranking, View
    from tui.cli.progress import wait_for
    from tui.cli.ranking_output import print_ranking

    outcome = wait_for(store, job_id).outcome
    ranking = Ranking(load_board(store, outcome["benchmark"]), View(outcome["metric"]))
    print_ranking(ranking, output)
    rows = ranking.rows_of(outcome["results"])
    if outcome["reused"]:
        tell(f"{outcome['reused']} of {len(rows)} came from the store. --again scores them anew.")
    for note in dict.fromkeys([*outcome["notes"], *(note for row in rows for note in row.result.details["notes"])]):
        tell(note)
