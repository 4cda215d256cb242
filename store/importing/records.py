"""JSON, JSON Lines and Parquet: records, whose nested names are joined with dots."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from store.errors import StoreError
from store.importing import names
from store.importing.options import NoResults
from store.importing.spellings import names_a_metric
from store.importing.table import MOST_NESTING, Table, check_bytes, check_size, repeated, text_column, trimmed

_OUR_FIELDS = {"benchmark", "group", "rank", "method", "role", "source", "config", "metrics", "flags"}
_TOO_DEEP = f"It is nested more than {MOST_NESTING} levels deep, which is the limit."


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
            raise StoreError(_TOO_DEEP) from None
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


def read_json(text: str) -> list[Table]:
    values = json_values(text)
    if len(values) == 1:
        return _tables_in(values[0][1])
    return [table_of_records([value for _, value in values], [line for line, _ in values])]


def read_parquet(path: Path) -> list[Table]:
    check_bytes(path.stat().st_size)
    try:
        scan = pl.scan_parquet(path, glob=False)
        check_size(scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        frame = scan.collect()
        if any(kind.is_nested() for kind in frame.dtypes):
            table = table_of_records(frame.to_dicts())
            table.place = "row"
            return [table]
        texts = frame.rename({name: str(at) for at, name in enumerate(frame.columns)}).cast(pl.String)
        columns = {name.strip(): cells.alias("") for name, cells in zip(frame.columns, trimmed(texts), strict=True)}
    except pl.exceptions.PolarsError as error:
        raise StoreError(f"It cannot be read as Parquet: {str(error).splitlines()[0]}") from None
    return [Table(columns, pl.int_range(1, len(frame) + 1, eager=True), "row")]


def table_of_records(records: Sequence[Any], lines: Sequence[int] | None = None) -> Table:
    place, lines = "line" if lines else "record", lines or range(1, len(records) + 1)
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
        raise StoreError(_TOO_DEEP)
    for key, value in record.items():
        name = prefix + str(key).strip()
        if isinstance(value, dict):
            yield from flattened(value, f"{name}.", depth + 1)
        elif isinstance(value, list):
            items = flattened(dict(enumerate(value)), depth=depth + 1)
            yield name, f"[{', '.join(text or '' for _, text in items)}]" if value else None
        else:
            yield name, None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _our_fields(row: dict[str, Any]) -> dict[str, Any]:
    kept = {name: row.get(name) for name in ("group", "method", "role", "flags", "paper", "config", "metrics")}
    deviations = row.get("deviations")
    return kept | {
        f"metrics.{key} ±": each for key, each in (deviations if isinstance(deviations, dict) else {}).items()
    }


def _tables_in(document: Any) -> list[Table]:
    if not document or not isinstance(document, list | dict):
        raise NoResults("It holds no records.")
    if isinstance(document, list):
        return [table_of_records(document)]
    if (rows := _rows_of_columns(document)) is not None:
        return [table_of_records(rows)]
    lists = {key: value for key, value in document.items() if _are_objects(value, list)}
    if lists and not any(map(names_a_metric, document)):
        return [_listed_table(key, document, is_alone=len(lists) == 1) for key in lists]
    table = table_of_records(list(_keyed_records(document, {})))
    table.uses = {name: "label" for name in table.columns if re.fullmatch(r"level \d+", name)}
    return [table]


def _listed_table(key: str, document: dict[str, Any], is_alone: bool) -> Table:
    """A list of records under a key. Names and settings beside the list hold for all of it."""
    table = table_of_records(document[key])
    for name, value in document.items():
        if isinstance(value, str) and names.squashed(name) in (*names.GROUP, *names.MODEL):
            table.add(name, value, "group")
        elif isinstance(value, str) and (names.squashed(name) in names.SURELY_METHOD or names.is_setting(name)):
            table.add(name, value, "config" if names.is_setting(name) else "method")
    if not is_alone and any(names.squashed(name) in names.METHOD for name in table.columns):
        table.title = key
    elif not is_alone:
        table.add("method", key, "method")
    return table


def _are_objects(holder: Any, kind: type) -> bool:
    if not holder or not isinstance(holder, list | dict) or not isinstance(holder, kind):
        return False
    return all(isinstance(each, dict) for each in (holder.values() if isinstance(holder, dict) else holder))


def _rows_of_columns(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The ways in which pandas writes a frame column by column."""
    columns = list(document.values())
    if all(isinstance(document.get(key), list) for key in ("columns", "data")):
        header, rows = document["columns"], document["data"]
    elif all(isinstance(each, list) and not _are_objects(each, list) for each in columns):
        if len(set(map(len, columns))) > 1:
            raise NoResults("Its lists differ in length, so they are not the columns of one table.")
        header, rows = list(document), [list(row) for row in zip(*columns, strict=True)]
    elif _are_objects(document, dict) and all(key.isdigit() for each in columns for key in each):
        if any(isinstance(cell, dict) for each in columns for cell in each.values()):
            return None
        index = dict.fromkeys(key for each in columns for key in each)
        header, rows = list(document), [[each.get(key) for each in columns] for key in index]
    else:
        return None
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(header):
            raise StoreError(f"Record {number} does not have one value for each of the {len(header)} columns.")
    return [dict(zip(map(str, header), row, strict=True)) for row in rows]


def _keyed_records(node: dict[str, Any], levels: dict[str, str]) -> Iterator[dict[str, Any]]:
    """In {"GA": {"acc": 1}}, the key is a cell of the record. In {"forget": {"acc": 1}}, it is part of a name."""
    if len(levels) > MOST_NESTING:
        raise StoreError(_TOO_DEEP)
    is_one_record = any(
        names.CONFIG_PREFIX.match(f"{key}.") or (len(node) > 1 and names.METRIC_PREFIX.match(f"{key}.")) for key in node
    )
    names_metrics = any(key.lower() in ("forget", "test", "val") or names_a_metric(key) for key in node)
    holds_methods = any(map(names.is_method, node)) and "forget" not in node
    if _are_objects(node, dict) and not is_one_record and (holds_methods or not names_metrics or _by_method(node)):
        for key, inner in node.items():
            yield from _keyed_records(inner, levels | {f"level {len(levels) + 1}": key})
    else:
        yield levels | node


def _by_method(node: dict[str, Any]) -> bool:
    """Whether it is {"acc_forget": {"GA": 1}}, as opposed to {"acc_forget": {"mean": 1}}."""
    inner = {key.lower() for each in node.values() for key in each}
    return all(map(names_a_metric, node)) and inner.isdisjoint([*names.VALUE, *names.SPLITS])
