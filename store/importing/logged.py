"""Understands a result that is given from Python as an import would its row, without loading polars or NumPy."""

import hashlib
import json
import math
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ctypes import c_float
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from enum import Enum
from numbers import Number
from types import SimpleNamespace
from typing import Any

from store.db.results import ROLES, Result, Setting, setting_text
from store.errors import StoreError, not_found
from store.importing.deciding.headings import directed, own_metric
from store.importing.vocabulary.metrics import known_metric, read_heading, whole_of
from store.importing.vocabulary.names import reference_role
from store.metrics import Direction, Kind, Metric

_SCALES = ("percent", "fraction")
_DIRECTIONS = (Direction.HIGHER, Direction.LOWER, Direction.RETRAIN)
_MOST_NESTING = 32
_ROUNDING = 1.001


@dataclass(frozen=True)
class LoggedResult:
    """A result that is ready to save, with what its metrics mean."""

    result: Result
    """Its id is a hash of its setting, then a dash, then a hash of its values."""
    metrics: list[Metric]
    warnings: list[str]


def read_logged(
    method: str,
    values: Mapping[str, object],
    config: object,
    role: str | None,
    group: str,
    scale: str | None,
    directions: Mapping[str, str | float],
) -> LoggedResult:
    method, group = checked_name("method", method), checked_name("group", group) if group else ""
    if role not in (None, *ROLES):
        raise not_found("role", str(role), ROLES)
    if scale not in (None, *_SCALES):
        raise not_found("scale", str(scale), _SCALES)
    if not isinstance(values, Mapping) or all(value is None for value in values.values()):
        raise StoreError('metrics must be a dictionary with at least one number, such as {"acc_forget": 1.5}.')
    if strangers := [name for name in directions if name not in values]:
        raise not_found("metric in directions", str(strangers[0]), map(str, values))
    metrics: dict[str, Metric] = {}
    numbers, warnings = {}, []
    for name, value in values.items():
        if value is None:
            continue
        metric, number = _read_metric(name, _number(name, value), scale, _direction(directions.get(name)))
        if metric.key in metrics:
            raise StoreError(f"{name!r} and another of these metrics are both {metric.key}. Rename or drop one.")
        metrics[metric.key], numbers[metric.key] = metric, number
        is_unit_given = scale or read_heading(name).unit
        if metric.kind is Kind.UTILITY and whole_of(metric.unit) == 100 and 0 < number <= 1 and not is_unit_given:
            warnings.append(f'{metric.key} is on a scale of 0 to 100. If yours is 0 to 1, add scale="fraction".')
    finite = {key: number for key, number in numbers.items() if math.isfinite(number)}
    notes = [f"{key} was {number}, and is left out." for key, number in numbers.items() if key not in finite]
    settings, role = _settings(config), role or reference_role(method) or "method"
    texts = {key: setting_text(value) for key, value in settings.items()}
    result = Result(
        f"log{_hash(group, method, texts)}-{_hash(role, numbers)}",
        group,
        method,
        role,
        "imported",
        settings,
        finite,
        flags=() if finite else ("diverged",),
        details={"created": datetime.now().astimezone().isoformat(timespec="seconds"), "notes": notes},
    )
    return LoggedResult(result, list(metrics.values()), warnings)


def checked_name(kind: str, name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise StoreError(f"A {kind}'s name must be text that is not empty, not {name!r}.")
    return _storable(name.strip())


def _storable(text: str) -> str:
    """A file's name may hold bytes that are no UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _read_metric(name: str, number: float, scale: str | None, direction: str | None) -> tuple[Metric, float]:
    """The metric that a name stands for, and the number in that metric's unit."""
    heading = read_heading(checked_name("metric", name))
    known = known_metric(heading.name, heading.unit)
    if known and (whole := whole_of(known.unit)) and known.key != "privleak":
        written = whole_of(heading.unit) or whole_of(scale or "") or whole
        if math.isfinite(number) and number > written * _ROUNDING and known.kind is not Kind.OTHER:
            raise StoreError(f"{name} is {number:g}, on a scale of 0 to {written:g}. Check it, and `scale`.")
        number = number if written == whole else float(f"{number * whole / written:.15g}")
    metric = known or own_metric(heading.name, heading.unit, "", number < 0)
    return directed(metric, bool(known), heading, direction), number


def _direction(given: str | float | None) -> str | None:
    if given is None:
        return None
    if given in _DIRECTIONS or (isinstance(given, int | float) and math.isfinite(given)):
        return str(given)
    raise StoreError(f"A direction is higher, lower, retrain or the best number, not {given!r}.")


def _number(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        number = value.item() if hasattr(value, "item") else value
        if isinstance(number, Number):
            return float(_plain(number, value))
    shape = getattr(value, "shape", None)
    found = f"an array of shape {tuple(shape)}" if shape else repr(value)[:40]
    raise StoreError(f"The metric {name!r} must be one number, not {found}.")


def _plain(number: Any, holder: object) -> Any:
    """A float32 of 0.1 is 0.10000000149 in Python. This gives the shortest number that is the same float32."""
    if isinstance(number, float) and str(getattr(holder, "dtype", "")).endswith("float32") and math.isfinite(number):
        candidates = (float(f"{number:.{digits}g}") for digits in range(1, 10))
        return next((each for each in candidates if c_float(each).value == number), number)
    return number


def _settings(config: object) -> dict[str, Setting]:
    entries = {} if config is None else _entries(config)
    if entries is None:
        raise StoreError(f"config must be a dictionary, a dataclass or a Namespace, not a {type(config).__name__}.")
    settings: dict[str, Setting] = {}
    for key, value in _flattened(entries, ()):
        if key in settings:
            raise StoreError(f"config has {key!r} twice. Rename one.")
        settings[key] = value
    return settings


def _entries(value: object) -> Mapping[Any, object] | None:
    if isinstance(value, Mapping):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return vars(value) if isinstance(value, Namespace | SimpleNamespace) else None


def _flattened(entries: Mapping[Any, object], above: tuple[str, ...]) -> Iterator[tuple[str, Setting]]:
    """Nested keys are joined with dots. None is missing."""
    if len(above) > _MOST_NESTING:
        raise StoreError(f"config is nested over {_MOST_NESTING} levels deep. It may hold itself.")
    for key, value in entries.items():
        path = (*above, checked_name("setting", str(key)))
        if (inner := _entries(value)) is not None:
            yield from _flattened(inner, path)
        elif value is not None:
            yield ".".join(path), _setting(value)


def _setting(value: Any) -> Setting:
    if isinstance(value, Enum):
        return value.name
    if hasattr(value, "tolist"):
        value = _plain(value.tolist(), value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)  # So that 0 and 0.0 are one setting.
    if isinstance(value, bool | int | float):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        items = [setting_text(_setting(each)) for each in value]
        return f"[{', '.join(items if isinstance(value, list | tuple) else sorted(items))}]"
    # A function's own text holds its address, which differs in every process.
    return _storable(str(getattr(value, "__name__", value)))
