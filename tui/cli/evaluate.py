"""The commands that list methods and run them."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import InputError
from tui.cli.output import Format, FormatOption, print_json, print_records, tell

if TYPE_CHECKING:
    from engine.request import Request

_METHOD_HELP = "A name from `methods`, or your own as FILE.py:FUNCTION."

Forget = Annotated[
    str | None,
    typer.Option(help="class:3, class:0,1, random:100, random:10%, hardest:50, noisy:2%, set:2 or a file of indices."),
]
Options = Annotated[list[str] | None, typer.Option("--set", metavar="K=V", help="An option of the method.")]
Models = Annotated[int | None, typer.Option(help="Models in each ensemble: 100, or 1 for a Hugging Face model.")]
Seed = Annotated[int, typer.Option(help="Seeds the method, not the originals or oracles.")]
Draw = Annotated[int, typer.Option(help="Which independent set of originals and oracles.")]
Convention = Annotated[str, typer.Option(help="default or easydub.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
GroupSize = Annotated[int, typer.Option(help="Models run at once; 0 leaves it to the task.")]
Again = Annotated[bool, typer.Option("--again", help="Run even what the store already holds.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the job's id and return at once.")]
Data = Annotated[str, typer.Option(help="A file, a folder, FILE.py:FUNCTION or a registered name; else it downloads.")]
Model = Annotated[str, typer.Option(help="One of the task's, FILE.py:FUNCTION, a registered or Hugging Face name.")]
Original = Annotated[str, typer.Option(help="A language model that is already trained on everything.")]
Retrained = Annotated[str, typer.Option(help="One that is trained without the forget set.")]
Subset = Annotated[int, typer.Option(help="Training examples to use; 0 uses all.")]
TrainEpochs = Annotated[int, typer.Option(help="Epochs for originals and oracles; 0 leaves it to the model.")]
TrainRate = Annotated[float, typer.Option(help="Their peak learning rate; 0 leaves it to the model.")]
TrainBatch = Annotated[int, typer.Option(help="Their batch size; 0 leaves it to the model.")]
Metrics = Annotated[list[str] | None, typer.Option("--metric", help="Also mia, over-unlearning or relearning.")]
KeepWeights = Annotated[bool, typer.Option("--keep-weights", help="Save the unlearned models as state dicts.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show the expected time and disk use.")]

_RUN_OPTIONS = (
    *("models", "seed", "draw", "convention", "group_size", "promote", "keep_weights"),
    *("data", "model", "original", "retrained", "subset", "train_epochs", "train_lr", "train_batch_size"),
)


def methods(
    task: Annotated[str | None, typer.Option(help="Only this task's methods, with its defaults.")] = None,
    model: Model = "",
    output: FormatOption = Format.TABLE,
) -> None:
    """List the methods and their options."""
    from engine.jobs.catalog import load_catalog
    from store.database import Store

    catalog = load_catalog(Store())
    if model and not task:
        raise InputError("--model needs --task.")
    listed = catalog.methods_for(catalog.task(task), model) if task else catalog.methods
    records = [asdict(method) for method in listed]
    for record in records:
        record["defaults"] = " ".join(f"{option['name']}={option['default']}" for option in record["options"])
        record["needs"] = ", ".join(record["needs"])
    print_records(records, ["name", "family", "fidelity", "needs", "defaults"], output)


def tasks(output: FormatOption = Format.TABLE) -> None:
    """List the tasks and their models."""
    from engine.jobs.catalog import load_catalog
    from store.database import Store

    records = [
        asdict(task) | {"models": ", ".join(model.name for model in task.models)}
        for task in load_catalog(Store()).tasks
    ]
    print_records(records, ["name", "models", "default_forget", "about"], output)


def run(
    context: typer.Context,
    task: Annotated[str | None, typer.Argument(help="A name from `tasks`.")] = None,
    method: Annotated[str | None, typer.Option(help=_METHOD_HELP)] = None,
    forget: Forget = None,
    options: Options = None,
    config: Annotated[Path | None, typer.Option(help="An experiment file of data-unlearning-bench.")] = None,
    models: Models = None,
    quick: Annotated[bool, typer.Option("--quick", help="Unlearn 10 models and estimate the score.")] = False,
    data: Data = "",
    model: Model = "",
    original: Original = "",
    retrained: Retrained = "",
    subset: Subset = 0,
    train_epochs: TrainEpochs = 0,
    train_lr: TrainRate = 0,
    train_batch_size: TrainBatch = 0,
    metrics: Metrics = None,
    keep_weights: KeepWeights = False,
    seed: Seed = 0,
    draw: Draw = 1,
    convention: Convention = "default",
    device: Device = "auto",
    group_size: GroupSize = 0,
    again: Again = False,
    dry_run: DryRun = False,
    detach: Detach = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Evaluate one method. Ctrl-C cancels the job; a lost connection does not."""
    from engine.request import MOST_SETTINGS

    values, run_options = _values(options), _run_options(context)
    if config:
        task, method, forget, values = _from_file(context, config, values, run_options)
        run_options["promote"] = 0 if quick else MOST_SETTINGS
    if not task or not method:
        raise InputError("Name a task and a method, as in `run digits --method finetune`, or give --config FILE.")
    request = _request(task, method, forget, values, quick, again, run_options)
    if request.is_sweep and not config:
        raise InputError("`run` takes one value for each option, with a point for decimals. `sweep` takes lists.")
    _launch(request, device, dry_run, detach, output, one_row=not request.is_sweep)


def sweep(
    context: typer.Context,
    task: Annotated[str, typer.Argument(help="A name from `tasks`.")],
    method: Annotated[str, typer.Option(help=_METHOD_HELP)],
    forget: Forget = None,
    options: Annotated[list[str] | None, typer.Option("--set", metavar="K=V1,V2", help="Values to try.")] = None,
    models: Models = None,
    promote: Annotated[int, typer.Option(help="Most settings to run in full; their number runs them all.")] = 3,
    data: Data = "",
    model: Model = "",
    original: Original = "",
    retrained: Retrained = "",
    subset: Subset = 0,
    train_epochs: TrainEpochs = 0,
    train_lr: TrainRate = 0,
    train_batch_size: TrainBatch = 0,
    metrics: Metrics = None,
    keep_weights: KeepWeights = False,
    seed: Seed = 0,
    draw: Draw = 1,
    convention: Convention = "default",
    device: Device = "auto",
    group_size: GroupSize = 0,
    again: Again = False,
    dry_run: DryRun = False,
    detach: Detach = False,
    output: FormatOption = Format.TABLE,
) -> None:
    """Estimate every setting of a grid, then run the best few in full."""
    request = _request(task, method, forget, _values(options), not promote, again, _run_options(context))
    _launch(request, device, dry_run, detach, output, one_row=False)


def _from_file(
    context: typer.Context, path: Path, values: dict[str, str], run_options: dict[str, object]
) -> tuple[str, str, str, dict[str, str]]:
    """The task, method, forget set and options. The command line wins over the file."""
    from engine.experiment_file import read_experiment
    from engine.jobs.catalog import load_catalog
    from store.database import Store

    if context.params["method"]:
        raise InputError("The file of --config names the method, so leave out --method.")
    experiment, catalog = read_experiment(path), load_catalog(Store())
    task = context.params["task"] or experiment.task
    method = catalog.method(catalog.task(task), experiment.method, context.params["model"])
    implied = {each.name: experiment.implied[each.name] for each in method.options if each.name in experiment.implied}
    if (source := context.get_parameter_source("models")) and source.name == "DEFAULT":
        run_options["models"] = experiment.models
    return task, method.name, context.params["forget"] or experiment.forget, implied | experiment.options | values


def _run_options(context: typer.Context) -> dict[str, object]:
    given = {name: context.params[name] for name in _RUN_OPTIONS if context.params.get(name) is not None}
    return given | {"metrics": ",".join(context.params["metrics"] or ())}


def _values(options: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in options or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, as in --set lr=0.1, not {pair!r}.")
        if name in values:
            raise InputError(f"--set names {name} twice. To try several values, sweep over {name}=V1,V2.")
        values[name] = value
    return values


def _request(
    task: str,
    method: str,
    forget: str | None,
    values: dict[str, str],
    quick: bool,
    again: bool,
    run_options: dict[str, object],
) -> "Request":
    from engine.jobs.catalog import load_catalog
    from engine.request import make_request
    from store.database import Store

    return make_request(load_catalog(Store()), task, method, forget, values, quick, again, **run_options)


def _launch(request: "Request", device: str, dry_run: bool, detach: bool, output: Format, one_row: bool) -> None:
    from engine.jobs.catalog import load_catalog
    from engine.jobs.forecast import Forecasting, is_worth_a_forecast
    from engine.jobs.queue import submit
    from store.database import Store
    from tui.forecast_text import forecast_text

    store = Store()
    catalog = load_catalog(store)
    told: list[str] = []
    if dry_run or is_worth_a_forecast(catalog, request):
        expected = Forecasting(store, catalog, request, device).result()
        if dry_run:
            print_json(asdict(expected)) if output is Format.JSON else print(forecast_text(expected))
            return
        tell(forecast_text(expected))
        told = expected.notes
    job_id = submit(store, catalog, request, device)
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
    for note in [*rows[0].result.details["notes"], *outcome.get("notes", ())]:
        if note not in told:
            tell(note)
    for row in rows if request.keep_weights else ():
        if "weights" in row.result.details:
            tell(f"The models are in {row.result.details['weights']}")
