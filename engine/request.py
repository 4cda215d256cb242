"""What a user asks for, checked against the catalog before anything runs."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

from engine.catalog import Catalog
from engine.errors import InputError, unknown
from engine.forget_sets import ForgetSet, parse_forget_set
from engine.options import Option, Value

Convention = Literal["default", "easydub"]
Setting = dict[str, Value]

QUICK_MODELS = 10
MOST_SETTINGS = 1000

MODELS = Option("models", "int", 100, "models in each ensemble", low=2, high=1000)
SEED = Option("seed", "int", 0, "seeds the method, not the originals or oracles", low=0, high=2**32 - 1)
DRAW = Option("draw", "int", 1, "which independent set of originals and oracles", low=1, high=1000)
PROMOTE = Option("promote", "int", 3, "most settings of a sweep to run in full", low=0, high=MOST_SETTINGS)
GROUP_SIZE = Option("group_size", "int", 0, "models run at once; 0 leaves it to the task", low=0, high=1000)
CONVENTION = Option("convention", "str", "default", "how KLoM is computed", choices=("default", "easydub"))
_RUN_OPTIONS = {option.name: option for option in (MODELS, SEED, DRAW, PROMOTE, GROUP_SIZE, CONVENTION)}


@dataclass(frozen=True)
class Request:
    task: str
    forget: ForgetSet
    method: str
    grid: dict[str, list[Value]]
    """Each of the method's options, with the values to try."""
    models: int
    seed: int
    draw: int
    promote: int
    group_size: int
    convention: Convention
    quick: bool = False
    again: bool = False
    """Run even what the store already holds."""
    confirms: tuple[str, str] | None = None
    """The benchmark and id of the sweep winner that this run checks."""

    @property
    def settings(self) -> list[Setting]:
        return [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]

    @property
    def is_sweep(self) -> bool:
        return any(len(values) > 1 for values in self.grid.values())

    def command(self, setting: Setting, quick: bool) -> str:
        """The shell command that runs one setting."""
        words = ["unlearn-tui", "run", self.task, "--forget", self.forget.words, "--method", self.method]
        for name, value in setting.items():
            words += ["--set", f"{name}={value}"]
        for option in (MODELS, SEED, DRAW, CONVENTION, GROUP_SIZE):
            if (value := getattr(self, option.name)) != option.default:
                words += [f"--{option.name.replace('_', '-')}", str(value)]
        return shlex.join(words + ["--quick"] * quick)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Request":
        forget = ForgetSet(**data["forget"] | {"values": tuple(data["forget"]["values"])})
        return replace(cls(**data), forget=forget)


def make_request(
    catalog: Catalog,
    task: str,
    method: str,
    forget: str | None = None,
    options: Mapping[str, object] | None = None,
    quick: bool = False,
    again: bool = False,
    **run_options: object,
) -> Request:
    """Values may be text as a user typed it. Several values of one option, apart by commas, make a sweep."""
    task_info = catalog.task(task)
    method_info = catalog.method(task_info, method)
    grid = {option.name: [option.default] for option in method_info.options}
    for name, text in (options or {}).items():
        option = method_info.option(name)
        grid[option.name] = list(dict.fromkeys(map(option.parse, str(text).rstrip(", ").split(","))))
    if (size := math.prod(map(len, grid.values()))) > MOST_SETTINGS:
        raise InputError(f"This sweep has {size:,} settings, over the limit of {MOST_SETTINGS:,}. List fewer values.")
    for name in run_options.keys() - _RUN_OPTIONS.keys():
        raise unknown("option", name, _RUN_OPTIONS)
    chosen: dict[str, Any] = {
        name: option.parse(str(run_options.get(name, option.default))) for name, option in _RUN_OPTIONS.items()
    }
    words = task_info.default_forget if forget is None else forget
    forget_set = parse_forget_set(words, task_info.classes, task_info.train_size)
    return Request(task_info.name, forget_set, method_info.name, grid, quick=quick, again=again, **chosen)
