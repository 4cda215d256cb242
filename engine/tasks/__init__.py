"""The built-in tasks. Each module of this package defines one, as `task`."""

import importlib
import pkgutil
from functools import cache

from engine.family.task import Task


@cache
def tasks() -> dict[str, Task]:
    """By name."""
    modules = (importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {module.task.info.name: module.task for module in modules}
