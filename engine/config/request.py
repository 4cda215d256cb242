"""What a user asks for, checked against the catalog before anything runs."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from engine.clip import options as clip
from engine.config.catalog import Catalog, Need, TaskInfo
from engine.config.forget_sets import ForgetSet, parse_forget_set
from engine.config.options import Option, Value
from engine.config.snapshot import CodeSnapshot, take_snapshot
from engine.config.source import Source, is_source
from engine.config.task_options import TASK_OPTIONS, chosen_options, variant_words
from engine.errors import InputError, unknown

Convention = Literal["default", "easydub"]
Setting = dict[str, Value]

QUICK_MODELS = 10
MOST_SETTINGS = 1000
MIRROR = "UNLEARN_TUI_MIRROR"
"""The variable for an address that serves every download in place of its own."""
CODE_VERSION = "code_version"
"""In a config, it tells the versions of a user's own method apart."""

MODELS = Option("models", "int", 100, "models in each ensemble", low=2, high=1000)
SEED = Option("seed", "int", 0, "seeds the method, not the originals or oracles", low=0, high=2**32 - 1)
DRAW = Option("draw", "int", 1, "which independent set of originals and oracles", low=1, high=1000)
PROMOTE = Option("promote", "int", 3, "most settings of a sweep to run in full", low=0, high=MOST_SETTINGS)
GROUP_SIZE = Option("group_size", "int", 0, "models run at once; 0 leaves it to the task", low=0, high=1000)
CONVENTION = Option("convention", "str", "default", "how KLoM is computed", choices=("default", "easydub"))
PRECISION = Option("precision", "str", "auto", "what models compute in", choices=("auto", "float32", "bfloat16"))
KEEP_WEIGHTS = Option("keep_weights", "bool", False, "save the unlearned models as state dicts")
_RUN_OPTIONS = {
    each.name: each for each in (MODELS, SEED, DRAW, PROMOTE, GROUP_SIZE, CONVENTION, PRECISION, KEEP_WEIGHTS)
}

_FORGET_KINDS: dict[Need, tuple[tuple[str, ...], str]] = {
    "classes": (("class", "file"), "a forget set of whole classes, such as class:3"),
    "noise": (("noisy",), "a forget set marked with noise, such as noisy:2%"),
}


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
    precision: str = "auto"
    quick: bool = False
    again: bool = False
    """Run even what the store already holds."""
    confirms: tuple[str, str] | None = None
    """The benchmark and id of the sweep winner that this run checks."""
    keep_weights: bool = False
    metrics: tuple[str, ...] = ()
    """Those that cost extra."""
    task_options: Setting = field(default_factory=dict)
    """Those that differ from their defaults."""
    code: dict[str, CodeSnapshot] = field(default_factory=dict)
    """The user's own `method`, `model` and `data`, as they were at launch."""
    own_options: tuple[Option, ...] = ()
    """Those of the user's own method."""
    usual_models: int = 100
    """The task's default."""
    promotes: tuple[str, str] | None = None
    """The benchmark and id of the estimate that this run replaces."""
    revisions: dict[str, str] = field(default_factory=dict)
    """By name on the Hugging Face hub, the commit to load. A job fills in those that are missing when it starts."""

    @property
    def settings(self) -> list[Setting]:
        return [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]

    @property
    def method_words(self) -> str:
        """How a user would name the method from any folder."""
        return str(self.code["method"].source) if "method" in self.code else self.method

    @property
    def task_label(self) -> str:
        return "+".join([self.task, *variant_words(self.task_options)])

    @property
    def paths(self) -> list[Path]:
        """The task's options as paths. Those that exist are the files that it reads."""
        named = clip.paths_in(self.task_options) if self.task == "clip" else []
        return [*(Path(str(value)) for value in self.task_options.values()), *named]

    @property
    def is_sweep(self) -> bool:
        return any(len(values) > 1 for values in self.grid.values())

    def command(self, setting: Setting, quick: bool) -> str:
        """The shell command that runs one setting."""
        words = ["unlearn-tui", "run", self.task, "--forget", self.forget.words, "--method", self.method_words]
        for name, value in self.task_options.items():
            words += [f"--{name.replace('_', '-')}", str(value)]
        for name in self.metrics:
            words += ["--metric", name]
        for name, value in setting.items():
            words += ["--set", f"{name}={value}"]
        for option in (replace(MODELS, default=self.usual_models), SEED, DRAW, CONVENTION, PRECISION, GROUP_SIZE):
            if (value := getattr(self, option.name)) != option.default:
                words += [f"--{option.name.replace('_', '-')}", str(value)]
        return shlex.join(words + ["--quick"] * quick + ["--keep-weights"] * self.keep_weights)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Request":
        forget = ForgetSet(**data["forget"] | {"values": tuple(data["forget"]["values"])})
        return replace(
            cls(**data),
            forget=forget,
            metrics=tuple(data["metrics"]),
            code={role: CodeSnapshot.from_json(snapshot) for role, snapshot in data["code"].items()},
            own_options=tuple(Option(**option | {"choices": ()}) for option in data["own_options"]),
        )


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
    """Values may be text as a user typed it. Several values of one option, apart by commas, make a sweep.

    `run_options` also takes the task's options, and `metrics`: names apart by commas.
    """
    task_info = catalog.task(task)
    if task_info.is_clip:
        clip.require_open_clip()
    task_options = chosen_options(
        catalog, task_info, {name: run_options.pop(name) for name in TASK_OPTIONS & {*run_options}}
    )
    metrics = _metrics(catalog, task_info, str(run_options.pop("metrics", "")))
    method_info = catalog.method(task_info, method, str(task_options.get("model", "")))
    grid = {option.name: [option.default] for option in method_info.options}
    for name, text in (options or {}).items():
        option = method_info.option(name)
        grid[option.name] = list(dict.fromkeys(map(option.parse, _values(option, str(text)))))
    if (size := math.prod(map(len, grid.values()))) > MOST_SETTINGS:
        raise InputError(f"This sweep has {size:,} settings, over the limit of {MOST_SETTINGS:,}. List fewer values.")
    for name in run_options.keys() - _RUN_OPTIONS.keys():
        raise unknown("option", name, _RUN_OPTIONS)
    chosen: dict[str, Any] = {
        name: option.parse(str(run_options.get(name, option.default)))
        for name, option in (_RUN_OPTIONS | {MODELS.name: models_option(task_info)}).items()
    }
    if not task_info.is_classifier:
        quick, chosen[PROMOTE.name] = False, size
    for option in (each for each in (DRAW, CONVENTION, GROUP_SIZE) if task_info.is_clip):
        if chosen[option.name] != option.default:
            raise InputError(f"CLIP is one model with no oracles, so it takes no --{option.name.replace('_', '-')}.")
    forget_set = _forget_set(task_info, task_info.default_forget if forget is None else forget, task_options)
    for name, needs in {method_info.name: method_info.needs, **metrics}.items():
        for need in _FORGET_KINDS.keys() & needs:
            if forget_set.kind not in _FORGET_KINDS[need][0]:
                raise unsuited(name, need, forget_set)
    sources = {role: str(text) for role, text in (task_options | {"method": method_info.source}).items()}
    return Request(
        task_info.name,
        forget_set,
        method_info.name,
        grid,
        quick=quick,
        again=again,
        metrics=tuple(metrics),
        task_options=task_options,
        code={
            role: take_snapshot(Source.parse(text), catalog.earlier_versions)
            for role, text in sources.items()
            if is_source(text)
        },
        own_options=method_info.options if method_info.source else (),
        usual_models=task_info.ensemble_size,
        **chosen,
    )


def models_option(task: TaskInfo) -> Option:
    """Beyond classifiers, one model a side is enough for the metrics other than KLoM."""
    low, high = MODELS.low if task.is_classifier else 1, 1 if task.is_clip else MODELS.high
    return replace(MODELS, default=task.ensemble_size, low=low, high=high)


def _forget_set(task: TaskInfo, words: str, task_options: Setting) -> ForgetSet:
    if task.is_clip:
        return clip.forget_classes(words, task_options)
    if (name := words.strip().lower()) in task.forget_sets:
        return ForgetSet("named", name)
    if task.forget_sets and ":" not in words and not os.path.isfile(os.path.expanduser(words.strip())):  # noqa: PTH113
        raise unknown("forget set", name[:200], task.forget_sets)
    sizes = (0, 0) if task_options.keys() & {"data", "subset"} else (task.classes, task.train_size)
    forget = parse_forget_set(words, *sizes)
    if not task.is_classifier and forget.kind in ("hardest", "noisy", "set"):
        raise InputError(
            f"{forget.words} is for classifiers. Use {task.default_forget}, random:10% or a file of indices."
        )
    return forget


def unsuited(name: str, need: Need, forget: ForgetSet) -> InputError:
    return InputError(f"{name} needs {_FORGET_KINDS[need][1]}, and {forget.label} is not one.")


def _values(option: Option, text: str) -> list[str]:
    """Commas inside brackets belong to a Python literal, and a default stays whole whatever it holds."""
    if text == option.default:
        return [text]
    values = [""]
    for piece in text.rstrip(", ").split(","):
        is_open = option.kind == "python" and len(re.findall(r"[(\[{]", values[-1])) > len(
            re.findall(r"[)\]}]", values[-1])
        )
        values[-1:] = [f"{values[-1]},{piece}"] if is_open else [values[-1], piece]
    return values[1:]


def _metrics(catalog: Catalog, task: TaskInfo, text: str) -> dict[str, tuple[Need, ...]]:
    known = {metric.name: metric.needs for metric in catalog.metrics_for(task)}
    names = {name.strip().lower().replace("_", "-") for name in text.split(",")} - {""}
    for name in names - known.keys():
        raise unknown("extra metric", name, known)
    return {name: needs for name, needs in known.items() if name in names}
