"""What a live function uses, and whether another process could import it."""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from types import CodeType, FunctionType, ModuleType
from typing import Any

CachedFunction = type(lru_cache(len))


def is_importable_module(module: object) -> bool:
    name = getattr(module, "__name__", "__main__")
    return isinstance(module, ModuleType) and name not in ("__main__", "__mp_main__") and name in sys.modules


def is_importable(value: Any) -> bool:
    """Whether a function or class is found under its own name in a module that can be imported."""
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    try:
        return is_importable_module(module) and attrgetter(value.__qualname__)(module) is value
    except AttributeError:
        return False


def home_module(function: FunctionType) -> str | None:
    """The importable module whose globals it has, as a library's decorator has."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return module.__name__ if module and is_importable_module(module) and vars(module) is function.__globals__ else None


def used_globals(function: FunctionType) -> dict[str, Any]:
    """Those that have to travel with it, by name."""
    if home_module(function):
        return {}
    loads = (each for each in _instructions(function.__code__) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    names = {each.argval for each in loads} - {"__name__", "__builtins__"}
    return {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}


def closure_values(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return values


def used_submodules(function: FunctionType) -> list[str]:
    """`import a.b` binds only `a`, so a function that says `a.b` needs that import too."""
    attributes = {each.argval for each in _instructions(function.__code__) if each.opcode in dis.hasname}
    values = [*used_globals(function).values(), *closure_values(function).values()]
    packages = [value.__name__ for value in values if is_importable_module(value)]
    found: set[str] = set()
    while packages:
        package = packages.pop()
        inner = {name for each in attributes if (name := f"{package}.{each}") in sys.modules} - found
        found |= inner
        packages += inner
    return sorted(found)


def inner_imports(function: FunctionType) -> Iterator[str]:
    """Every name in its own import statements that might be a module."""
    module = ""
    for each in _instructions(function.__code__):
        if each.opname == "IMPORT_NAME":
            yield (module := each.argval)
        elif each.opname == "IMPORT_FROM":
            yield f"{module}.{each.argval}"


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
