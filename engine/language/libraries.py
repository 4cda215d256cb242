"""The libraries of the `llm` extra, imported when they are first needed."""

import importlib
from typing import Any

from engine.errors import InputError


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as missing:
        raise InputError(
            f"Hugging Face models need the llm extra, and {missing.name} is not installed. "
            'In your clone of unlearn-tui, run: pip install ".[llm]"'
        ) from None
