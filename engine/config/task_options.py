"""The options that a task may have. Any of them makes another benchmark."""

import os
from collections.abc import Mapping
from pathlib import Path

from engine.clip import options as clip
from engine.config.catalog import Catalog, TaskInfo
from engine.config.options import Option, Value
from engine.config.source import Source, is_source
from engine.errors import InputError

DATA = Option("data", "str", "", "a file, a folder or FILE.py:FUNCTION, in place of the download")
MODEL = Option("model", "str", "", "one of the task's models, or FILE.py:FUNCTION")
SUBSET = Option("subset", "int", 0, "training examples to use; 0 uses all", low=0)
RECIPE = (
    Option("train_epochs", "int", 0, "epochs for originals and oracles; 0 leaves it to the model", 0, 100_000),
    Option("train_lr", "float", 0.0, "their peak learning rate; 0 leaves it to the model", low=0),
    Option("train_batch_size", "int", 0, "their batch size; 0 leaves it to the model", 0, 1_000_000),
)
HUB_MODEL = Option("model", "str", "", "a Hugging Face name or a folder; empty leaves it to the task")
CHECKPOINTS = (
    Option("original", "str", "", "a model that is already trained on everything"),
    Option("retrained", "str", "", "and one that is trained without the forget set"),
)
TASK_OPTIONS = {each.name for each in (DATA, MODEL, SUBSET, *RECIPE, *CHECKPOINTS, *clip.OPTIONS)}


def chosen_options(catalog: Catalog, task: TaskInfo, given: Mapping[str, object]) -> dict[str, Value]:
    """With registered names and relative paths resolved, so that they mean the same anywhere."""
    for name in given.keys() - {option.name for option in task.options}:
        if given[name] not in ("", 0, "0"):
            raise InputError(f"The {task.name} task takes no --{name.replace('_', '-')}.")
    chosen: dict[str, Value] = {}
    for option in task.options:
        value = option.parse(str(given.get(option.name) or option.default))
        if task.is_clip:
            value = clip.settled(option, value)
        elif option in (HUB_MODEL, *CHECKPOINTS):
            is_folder = value and os.path.isdir(folder := Path(os.path.expanduser(str(value))))  # noqa: PTH112
            is_default = (option, value) == (HUB_MODEL, task.model().name)
            value = str(folder.resolve()) if is_folder else "" if is_default else value
        elif option.name == MODEL.name:
            model = catalog.model(task, str(value))
            value = "" if model == task.model() else model.name
        elif option.name == DATA.name and value:
            value = _existing(catalog.registered.get(DATA.name, {}).get(str(value), str(value)))
        if value != option.default:
            chosen[option.name] = str(Source.parse(str(value))) if is_source(str(value)) else value
    if not (task.train_size or task.downloads or DATA.name in chosen):
        remedy = "--data PATH" + " or --data FILE.py:FUNCTION" * task.is_classifier
        raise InputError(f"The {task.name} task has no data of its own. Give {remedy}.")
    return chosen


def _existing(data: str) -> str:
    if is_source(data):
        return data
    if not (path := Path(os.path.expanduser(data)).resolve()).exists():
        raise InputError(f"There is no file or folder {path}.")
    return str(path)


def variant_words(task_options: dict[str, Value]) -> tuple[str, ...]:
    """A short word for each option, to name the benchmark by."""

    def word(name: str, value: str) -> str:
        if is_source(value):
            return Source.parse(value).name
        if name == DATA.name and not value.startswith("/"):  # CLIP's NAME or NAME=PATH.
            return value.partition("=")[0]
        if name == clip.PROMPT.name:
            return name
        if name in (clip.RETAIN.name, clip.SHOTS.name):
            return f"{name}={value}"
        if name == DATA.name:
            return Path(value).name.lstrip(".").partition(".")[0]
        return f"{name.removeprefix('train_')}={value}" if name.startswith("train_") else Path(value).name

    return tuple(word(name, str(value)) for name, value in task_options.items() if name != clip.DATASETS.name)
