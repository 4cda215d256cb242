"""The options that tasks of several families have. Any option of a task makes another benchmark."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from engine.config.options import Option, Value
from engine.config.source import is_source
from engine.errors import InputError

Recipe = TypeVar("Recipe")

DATA = Option("data", "str", "", "a file, a folder or FILE.py:FUNCTION, in place of the download")
MODEL = Option("model", "str", "", "one of the task's models, torchvision:NAME, timm:NAME or FILE.py:FUNCTION")
SUBSET = Option("subset", "int", 0, "training examples to use; 0 uses all", low=0)
ORIGINAL = Option("original", "str", "", "your model, trained on everything: a file, folder or glob")
RETRAINED = Option("retrained", "str", "", "your model, trained without the forget set")
CHECKPOINTS = (ORIGINAL, RETRAINED)
RECIPE = (
    Option("train_epochs", "int", 0, "epochs for originals and oracles; 0 leaves it to the model", 0, 100_000),
    Option("train_lr", "float", 0.0, "their peak learning rate; 0 leaves it to the model", low=0),
    Option("train_batch_size", "int", 0, "their batch size; 0 leaves it to the model", 0, 1_000_000),
)


def with_recipe_options(recipe: Recipe, task_options: Mapping[str, Value]) -> Recipe:
    """`recipe` is a dataclass with `epochs`, `lr` and `batch_size`."""
    names = [option.name for option in RECIPE if option.name in task_options]
    return replace(recipe, **{name.removeprefix("train_"): task_options[name] for name in names})  # type: ignore[type-var]


def folder_or_hub_name(text: str) -> str:
    """The absolute path of the folder that it names, if there is one. Anything else is taken for a name on a hub."""
    folder = os.path.expanduser(text)
    is_folder = os.path.isdir(folder)  # noqa: PTH112, since Path raises on a long name.
    return str(Path(folder).resolve()) if is_folder else text


def existing_data(data: str) -> str:
    if is_source(data):
        return data
    if not (path := Path(os.path.expanduser(data)).resolve()).exists():
        raise InputError(f"There is no file or folder {path}.")
    return str(path)
