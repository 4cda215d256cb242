"""Turns records, as JSON and Parquet hold them, into a table. Nested names are joined with dots."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from store.errors import StoreError
from store.importing.options import NoResults
from store.importing.readers.table import MOST_NESTING, Table, check_size, repeated, text_column

_OUR_FIELDS = {"benchmark", "group", "rank", "method", "role", "source", "config", "metrics", "flags"}
TOO_DEEP = f"It is nested more than {MOST_NESTING} levels deep, which is the limit."


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise StoreError(f"An object has the key {repeated(key for key, _ in pairs)!r} twice. Remove one.")
    return record


# Numbers stay text, as in every other kind of file.
_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=str, parse_int=str, parse_constant=str)
_SPACE = re.compile(r"\s*")


def json_values(text: str) -> list[tuple[int, Any]]:
    """The values that follow one another in a file, each with its line."""
    values: list[tuple[int, Any]] = []
    line, counted, position = 1, 0, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = _DECODER.raw_decode(text, position)
        except RecursionError:
            raise StoreError(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            if values and text[position] == ",":
                raise StoreError(
                    f"It is not valid JSON: a comma on line {line} joins objects that no [ ] encloses. "
                    "Put [ before the first and ] after the last, with no trailing comma."
                ) from None
            raise StoreError(
                f"It is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
            ) from None
        values.append((line, value))
    if not values:
        raise NoResults("It is empty.")
    return values


def table_of_records(records: Sequence[Any], lines: Sequence[int] | None = None) -> Table:
    place = "line" if lines else "record"
    lines = lines or range(1, len(records) + 1)
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise NoResults(f"{place.capitalize()} {line} is not an object of names and values.")
    is_ours = all(record.keys() >= _OUR_FIELDS for record in records)
    flat = [dict(flattened(_our_fields(record) if is_ours else record)) for record in records]
    keys = dict.fromkeys(key for record in flat for key in record)
    check_size(len(flat), len(keys))
    columns = {key: text_column([record.get(key) for record in flat]) for key in keys}
    return Table(columns, pl.Series(lines, dtype=pl.Int64), place, is_ours=is_ours)


def flattened(record: Mapping[Any, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, str | None]]:
    if depth > MOST_NESTING:
        raise StoreError(TOO_DEEP)
    for key, value in record.items():
        name = prefix + str(key).strip()
        if isinstance(value, dict):
            yield from flattened(value, f"{name}.", depth + 1)
        elif isinstance(value, list):
            items = flattened(dict(enumerate(value)), depth=depth + 1)
            yield name, f"[{', '.join(text or '' for _, text in items)}]" if value else None
        elif isinstance(value, bool):
            yield name, str(value).lower()
        else:
            yield name, None if value is None else str(value)


def _our_fields(row: dict[str, Any]) -> dict[str, Any]:
    kept = {name: row.get(name) for name in ("group", "method", "role", "flags", "paper", "config", "metrics")}
    deviations = row.get("deviations")
    return kept | {
        f"metrics.{key} ±": each for key, each in (deviations if isinstance(deviations, dict) else {}).items()
    }
