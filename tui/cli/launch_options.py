"""The options that `run` and `sweep` share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tui.cli.output import Format, FormatOption

Model = Annotated[
    str, typer.Option(help="One of the task's, FILE.py:FUNCTION, a registered, Hugging Face or open_clip name.")
]


def _of_request(
    models: Annotated[
        int | None, typer.Option(help="Models in each ensemble: 100, or 1 for a Hugging Face model.")
    ] = None,
    data: Annotated[
        str, typer.Option(help="A file, a folder, FILE.py:FUNCTION or a registered name; else it downloads.")
    ] = "",
    model: Model = "",
    original: Annotated[str, typer.Option(help="A language model that is already trained on everything.")] = "",
    retrained: Annotated[str, typer.Option(help="One that is trained without the forget set.")] = "",
    subset: Annotated[int, typer.Option(help="Training examples to use, or for CLIP test images; 0 uses all.")] = 0,
    datasets: Annotated[
        str, typer.Option(help="CLIP: the other data sets, as in food101,stl10,imagenet=FOLDER; or none.")
    ] = "",
    retain: Annotated[str, typer.Option(help="CLIP: the classes to retain; else all the others.")] = "",
    shots: Annotated[int, typer.Option(help="CLIP: most training images of each class; 0 means 64.")] = 0,
    prompt: Annotated[str, typer.Option(help="CLIP: the text for a class, with {} for its name.")] = "",
    train_epochs: Annotated[int, typer.Option(help="Epochs for originals and oracles; 0 leaves it to the model.")] = 0,
    train_lr: Annotated[float, typer.Option(help="Their peak learning rate; 0 leaves it to the model.")] = 0,
    train_batch_size: Annotated[int, typer.Option(help="Their batch size; 0 leaves it to the model.")] = 0,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights", help="Save the unlearned models as state dicts.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Seeds the method, not the originals or oracles.")] = 0,
    draw: Annotated[int, typer.Option(help="Which independent set of originals and oracles.")] = 1,
    convention: Annotated[str, typer.Option(help="default or easydub.")] = "default",
    precision: Annotated[str, typer.Option(help="auto, float32 or bfloat16.")] = "auto",
    group_size: Annotated[int, typer.Option(help="Models run at once; 0 leaves it to the task.")] = 0,
) -> None:
    """Those that `make_request` takes as they are."""


def _others(
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", metavar="NAME", help="Also mia, over-unlearning or relearning.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    ray: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: auto, HOST:PORT or ray://HOST:PORT.")
    ] = "",
    again: Annotated[bool, typer.Option("--again", help="Run even what the store already holds.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the expected time and disk use.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id and return at once.")] = False,
    output: FormatOption = Format.TABLE,
) -> None: ...


def with_launch_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds them to a command, which gets them in its last parameter, `**given`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = [each for source in (_of_request, _others) for each in inspect.signature(source).parameters.values()]
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


def run_options(given: dict[str, Any]) -> dict[str, object]:
    chosen = {name: given[name] for name in inspect.signature(_of_request).parameters if given[name] is not None}
    return chosen | {"metrics": ",".join(given["metrics"] or ())}
