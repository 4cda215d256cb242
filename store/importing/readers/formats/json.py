"""JSON and JSON Lines: a record, a list of records, records keyed by method, or pandas' layouts."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from store.errors import StoreError
from store.importing.options import NoResults, per_example_log
from store.importing.readers.records import TOO_DEEP, json_values, table_of_records
from store.importing.readers.table import MOST_NESTING, Reader, Table, read_text
from store.importing.vocabulary import names
from store.importing.vocabulary.metrics import family_of, names_a_metric, sounds_measured

Record = dict[str, Any]


def read_json(path: Path) -> list[Table]:
    values = json_values(read_text(path))
    if len(values) > 1:
        return [table_of_records([value for _, value in values], [line for line, _ in values])]
    [(_, document)] = values
    if not document or not isinstance(document, list | dict):
        raise NoResults("It holds no records.")
    if isinstance(document, list):
        return [table_of_records(document)]
    if key := _key_of_examples(document):
        raise NoResults(per_example_log(key))
    if (rows := _rows_of_columns(document)) is not None:
        return [table_of_records(rows)]
    lists = [key for key, value in document.items() if _are_objects(value, list)]
    has_own_figures = any(names_a_metric(key) or names.is_method(key) for key in document if key not in lists)
    if lists and not has_own_figures:
        return [_listed_table(key, document, is_alone=len(lists) == 1) for key in lists]
    left_out: list[str] = []
    table = table_of_records(list(_keyed_records(document, {}, left_out)))
    _label_levels(table)
    if left_out:
        table.notes.append(f"Left out, because they belong to no one result: {', '.join(dict.fromkeys(left_out))}.")
    return [table]


def _label_levels(table: Table) -> None:
    """Where some results lie deeper than others, their further keys join their name, as in `unlearned/GA`."""
    levels = [name for name in table.columns if re.fullmatch(r"level \d+", name)]
    shared = [name for name in levels if not table.columns[name].has_nulls()]
    if shared and len(shared) < len(levels):
        keys = [table.columns.pop(name).alias(name) for name in levels if name not in shared]
        path = pl.concat_str(table.columns[shared[-1]], *keys, separator="/", ignore_nulls=True)
        table.columns[shared[-1]] = pl.select(path).to_series().alias("")
    table.uses = dict.fromkeys(shared, "label")


def _key_of_examples(node: Record, depth: int = 3) -> str | None:
    """The key under which a log keeps a value for each numbered example."""
    for key, value in node.items():
        if isinstance(value, dict) and value:
            if names.is_column(key, "example") and all(map(str.isdigit, value)):
                return key
            if depth and (inner := _key_of_examples(value, depth - 1)):
                return inner
    return None


def _shared_settings(node: Record) -> Record:
    """What stands beside several results and holds for them all, such as the data set."""
    settings = {}
    for name, value in node.items():
        is_setting = names.is_column(name, "group", "model", "method") or names.is_setting(name)
        if isinstance(value, str) and is_setting:
            settings[name] = value
    return settings


def _listed_table(key: str, document: Record, is_alone: bool) -> Table:
    """A list of records under a key."""
    table = table_of_records(document[key])
    for name, value in _shared_settings(document).items():
        if names.is_column(name, "method"):
            table.add(name, value, "method")
        else:
            table.add(name, value, "config" if names.is_setting(name) else "group")
    if not is_alone and any(names.is_column(name, "method", "run") for name in table.columns):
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


def _keyed_records(node: Record, outer: Record, left_out: list[str], depth: int = 0) -> Iterator[Record]:
    """Each key on the way to a result becomes a cell of its record. `outer` has those cells so far."""
    if depth > MOST_NESTING:
        raise StoreError(TOO_DEEP)
    results = _results_by_key(node, depth)
    if not results:
        yield outer | node
        return
    shared = _shared_settings(node)
    left_out += [key for key in node if key not in results and key not in shared]
    level = f"level {1 + sum(name.startswith('level ') for name in outer)}"
    for key, inner in results.items():
        label = {} if names.is_column(key, "results") else {level: key}
        yield from _keyed_records(inner, outer | shared | label, left_out, depth + 1)


def _results_by_key(node: Record, depth: int) -> Record:
    """In {"GA": {"acc": 1}}, the key names a result. In {"forget": {"acc": 1}}, it is part of a metric's name."""
    objects = {key: value for key, value in node.items() if isinstance(value, dict) and value}
    objects = {key: value for key, value in objects.items() if not names.is_column(key, "config")}
    if not objects or depth > MOST_NESTING:
        return {}
    for key, value in objects.items():
        if names.is_column(key, "results"):
            return {key: value} if _results_by_key(value, depth + 1) else {}
    if any(names.is_column(key, "method") for key in node if key not in objects):
        return {}
    has_only_objects, objects = len(objects) == len(node), _without_metadata(objects)
    if any(map(names.is_method, objects)) and "forget" not in objects:
        return objects
    inner_keys = [set(map(str.lower, value)) for value in objects.values()]
    if any(key.lower() in names.WORDS["split"] or sounds_measured(key) for key in objects):
        # {"acc_forget": {"GA": 1}} is a table with a column for each method, and {"acc_forget": {"mean": 1}} is not.
        are_parts = not set.union(*inner_keys).isdisjoint([*names.COLUMNS["value"], *names.WORDS["split"]])
        return objects if all(map(names_a_metric, node)) and not are_parts else {}
    if any(map(names_a_metric, node)):
        return {}
    are_alike = len(objects) > 1 and set.intersection(*inner_keys)
    return objects if are_alike or has_only_objects else {}


def _without_metadata(objects: Record) -> Record:
    """Beside results, an object that shares no key with them and holds no score is none, such as versions."""
    counts = Counter(name for value in objects.values() for name in value)
    unlike = [key for key, value in objects.items() if all(counts[name] == 1 for name in value)]
    odd = {key for key in unlike if not names.is_method(key) and key not in names.WORDS["split"]}
    if len(odd) == len(objects):
        return objects
    return {key: value for key, value in objects.items() if key not in odd or _holds_scores(value)}


def _holds_scores(node: Record) -> bool:
    has_score = any(sounds_measured(name) and not family_of(name).is_expense for name in node)
    return has_score or any(isinstance(value, dict) for value in node.values())


def _starts_as_json(_: Path, start: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', start))


READER = Reader("JSON", (".json", ".jsonl", ".ndjson"), read_json, _starts_as_json)
