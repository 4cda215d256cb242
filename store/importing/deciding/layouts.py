"""Brings a long or transposed table to one row for each result and one column for each metric."""

import re
from dataclasses import replace

import polars as pl

from store.errors import StoreError
from store.importing.deciding import trackers
from store.importing.options import Options, as_flag
from store.importing.readers.table import MOST_COLUMNS, Table, check_size
from store.importing.vocabulary import names
from store.importing.vocabulary.cells import share_of_numbers
from store.importing.vocabulary.metrics import names_a_metric, sounds_measured

_TUPLE = r"^\(\s*[-+.\deE]+(\s*,\s*[-+.\deE]+){1,5}\s*\)$"


def widened(table: Table, options: Options, file_name: str) -> Table:
    if trackers.is_our_export(table):
        return trackers.as_exported(table)
    if table.benchmark:
        return table
    layout = options.get("layout")
    if not layout and (chart := trackers.chart_results(table, file_name)) is not None:
        return chart
    metric, value = _first_named(table, "metric"), _first_named(table, "value")
    if metric and value and layout in (None, "long"):
        table = _pivoted(table, metric, value, options)
    elif layout == "long":
        raise StoreError("A long table needs a column named metric and one named value.")
    elif layout != "wide" and (column := _column_of_metrics(table, metric, is_certain=layout == "transposed")):
        table = _transposed(table, column, options)
    _unpack(table)
    return table


def _first_named(table: Table, *kinds: str) -> str | None:
    by_name = {names.squashed(name): name for name in table.columns}
    return next((by_name[name] for kind in kinds for name in names.COLUMNS[kind] if name in by_name), None)


def _column_of_metrics(table: Table, named_metric: str | None, is_certain: bool) -> str | None:
    """The column that names each row's metric, in a table whose other columns are methods."""
    if not is_certain and any(map(names_a_metric, table.columns)):
        return None
    texts = [name for name, cells in table.columns.items() if share_of_numbers(cells) == 0]
    if is_certain:
        return named_metric or next(iter(texts or table.columns))
    has_method_column = _first_named(table, "method", "run")
    if named_metric in texts and (not has_method_column or not any(map(sounds_measured, table.columns))):
        return named_metric
    are_methods = any(map(names.is_method, table.columns))
    for name in texts[:3]:
        cells = table.columns[name].drop_nulls().head(100).unique().to_list()
        like_metrics = sum(map(sounds_measured, cells))
        is_mostly_metrics = like_metrics > len(cells) / 2 and not any(map(sounds_measured, table.columns))
        if like_metrics and (are_methods or (is_mostly_metrics and not has_method_column)):
            return name
    return None


def _transposed(table: Table, metric: str, options: Options) -> Table:
    """It is made long first."""
    shared = [
        name
        for name, cells in table.columns.items()
        if name == metric
        or share_of_numbers(cells) == 0
        or names.is_column(name, "group")
        or names.squashed(name) in ("seed", "epoch")
    ]
    methods = [name for name in table.columns if name not in shared and options.get("column", name) != "ignore"]
    for name in [name for name in methods if names.is_comparison(name, methods) and not options.get("role", name)]:
        methods.remove(name)
        remedy = as_flag(("role", name), "method")
        table.notes.append(f"Column {name!r} compares methods, so it is left out. {remedy} keeps it.")
    if not methods:
        raise StoreError("A transposed table needs a column of numbers for each method. Try --layout wide.")
    positions = pl.int_range(len(table) * len(methods), eager=True)
    rows, columns = positions % len(table), {}
    for name in shared:
        cells = table.columns[name].forward_fill() if table.is_printed else table.columns[name]
        columns["metric" if name == metric else name] = cells.gather(rows)
    # Beside a column that names the methods, these columns are data sets, say, or sources.
    is_by_method = not any(names.is_column(name, "method") for name in columns)
    columns["method" if is_by_method else "block"] = pl.Series(methods).gather(positions // len(table))
    columns["value"] = pl.concat([table.columns[name] for name in methods])
    long = replace(table, columns=columns, lines=table.lines.gather(rows))
    if is_by_method:
        long.notes.append("Methods are columns.")
    else:
        long.uses["block"] = "label"
    return _pivoted(long, "metric", "value", options)


def _pivoted(table: Table, metric: str, value: str, options: Options) -> Table:
    """All the columns that do not describe a value together identify a result."""
    if table.columns[metric].has_nulls():
        row = table.columns[metric].is_null().arg_true()[0]
        raise StoreError(f"The value on {table.where(row)} has no metric's name.")
    headings, values, keys = _described_values(table, metric, value, options)
    long = pl.DataFrame({"heading": headings, "value": values, "line": table.lines})
    long = long.with_columns(cells.alias(f"key {at}") for at, cells in enumerate(keys.values())).with_row_index("row")
    first_rows = long.select(pl.col("row").min().over([f"key {at}" for at in range(len(keys))] or pl.lit(0)))["row"]
    is_first = first_rows == long["row"]
    firsts = is_first.arg_true()
    if (count := headings.n_unique()) > MOST_COLUMNS:
        raise StoreError(f"Column {metric!r} names {count:,} metrics, over the limit of {MOST_COLUMNS:,}.")
    check_size(len(firsts), count)

    wide = replace(table, columns={name: cells.gather(firsts) for name, cells in keys.items()})
    wide.lines, wide.cell_lines, wide.uses = table.lines.gather(firsts), {}, dict(table.uses)
    parts = long.select("heading", "row", result=is_first.cum_sum().gather(first_rows) - 1)
    for heading, rows, results in _by_heading(parts):
        spots = pl.repeat(None, len(firsts), dtype=pl.UInt32, eager=True).scatter(results, rows)
        if heading in wide.columns:
            raise StoreError(f"{heading!r} names both a column and, on {table.where(rows[0])}, a metric. Rename one.")
        if spots.count() < len(rows):
            raise _given_twice(table, heading, rows, results)
        wide.columns[heading] = values.gather(spots).alias("")
        wide.cell_lines[heading] = table.lines.gather(spots).alias("")
        if not names.is_setting(heading) and share_of_numbers(wide.columns[heading]):
            wide.uses[heading] = "metric"
    return wide


def _by_heading(parts: pl.DataFrame) -> list[tuple[str, pl.Series, pl.Series]]:
    """Each heading with its rows in the long table, and the result that each of those belongs to."""
    grouped = parts.group_by("heading", maintain_order=True).agg("row", "result")
    return list(zip(grouped["heading"], grouped["row"], grouped["result"], strict=True))


def _described_values(
    table: Table, metric: str, value: str, options: Options
) -> tuple[pl.Series, pl.Series, dict[str, pl.Series]]:
    """A long table's headings and values, joined by the columns that describe them; and its other columns."""
    headings, values, keys = table.columns[metric], table.columns[value], {}
    for name, cells in table.columns.items():
        if name in (metric, value):
            continue
        said = options.get("column", name)
        if said not in (None, "ignore"):
            keys[name] = cells
        elif said or names.is_column(name, "bookkeeping") or _is_statistic(name) or _counts_rows(name, cells):
            table.notes.append(f"Column {name!r} is left out.")
        elif names.squashed(name) in names.WORDS["deviation"]:
            values = (values + " ± " + cells).fill_null(values)
        elif names.is_column(name, "unit"):
            headings = (headings + " (" + cells.replace({"percent": "%"}) + ")").fill_null(headings)
        elif names.is_column(name, "direction"):
            arrows = cells.str.to_lowercase().str.replace(r"^(high|max|up|true).*", "↑")
            headings = (headings + " " + arrows.str.replace(r"^(low|min|down|false).*", "↓")).fill_null(headings)
        elif names.squashed(name) == "split" and _names_splits(cells):
            headings = (headings + "_" + cells).fill_null(headings)
        else:
            keys[name] = cells
    return headings, values, keys


def _is_statistic(name: str) -> bool:
    """As `ci95_low` and `stderr` are."""
    letters = [word.rstrip("0123456789") for word in names.words(name)]
    return any(letters) and all(word in names.WORDS["statistic"] for word in letters if word)


def _names_splits(cells: pl.Series) -> bool:
    splits = set(cells.drop_nulls().unique())
    return "forget" in splits and splits <= names.WORDS["split"]


def _counts_rows(name: str, cells: pl.Series) -> bool:
    return name == "column 1" and cells.str.contains(r"^\d+$").all()


def _given_twice(table: Table, heading: str, rows: pl.Series, results: pl.Series) -> StoreError:
    repeated_result = results.filter(results.is_duplicated())[0]
    first, second = table.lines.gather(rows.filter(results == repeated_result))[:2]
    return StoreError(
        f"{table.place.capitalize()}s {first} and {second} both give {heading!r} for one method and config. "
        "Add a column, such as seed, that tells them apart."
    )


def _unpack(table: Table) -> None:
    """A tuple of numbers, or a config such as `lr=0.1 epochs=2`, becomes a column for each part."""
    columns: dict[str, pl.Series] = {}
    for name, cells in table.columns.items():
        filled = cells.drop_nulls()
        is_tuple = len(filled) and filled[0].startswith("(") and filled.str.contains(_TUPLE).all()
        if is_tuple and not names.may_be_setting(name):
            items = cells.str.extract_all(r"[-+.\deE]+")
            count = max(items.list.len().drop_nulls())
            columns |= {f"{name}.{at + 1}": items.list.get(at, null_on_oob=True) for at in range(count)}
        elif len(filled) and names.is_column(name, "config") and filled.str.contains(r"^[^=\s]+=").all():
            columns |= _config_columns(cells)
        else:
            columns[name] = cells
    table.columns = columns


def _config_columns(cells: pl.Series) -> dict[str, pl.Series]:
    texts = cells.drop_nulls().unique(maintain_order=True)
    configs = {text: dict(re.findall(r"([^=\s,;]+)=(.*?)(?=[,;\s]+[^=\s,;]+=|$)", text)) for text in texts}
    keys = dict.fromkeys(key for config in configs.values() for key in config)
    check_size(len(cells), len(keys))
    return {
        f"config.{key}": cells.replace({text: config.get(key) or None for text, config in configs.items()})
        for key in keys
    }
