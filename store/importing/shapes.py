"""Brings a table to one row for each result and one column for each metric."""

import re
from dataclasses import replace

import polars as pl

from store.errors import StoreError
from store.export.formats import FOLDED_SEEDS
from store.importing import names
from store.importing.numbers import share_of_numbers
from store.importing.options import Options
from store.importing.spellings import names_a_metric
from store.importing.table import Table, check_size

_OUR_HEADER = ["group", "rank", "method", "role", "source", "flags"]
_ABOUT_A_VALUE = re.compile(r"(ci\d*)?(err|error|se|sem|stderr|var|min|max|median|count|low|high|lower|upper)|ci\d*")
_TUPLE = r"^\(\s*[-+.\deE]+(\s*,\s*[-+.\deE]+){1,5}\s*\)$"


def widened(table: Table, options: Options) -> Table:
    if table.is_ours or list(table.columns)[: len(_OUR_HEADER)] == _OUR_HEADER:
        return _as_exported(table)
    layout = options.get("layout")
    metric, value = _first_named(table, names.METRIC), _first_named(table, names.VALUE)
    if layout != "wide" and not table.benchmark:
        if metric and value and layout != "transposed":
            table = _pivoted(table, metric, value, options)
        elif layout == "long":
            raise StoreError("A long table needs a column named metric and one named value.")
        elif column := _column_of_metrics(table, metric, is_certain=layout == "transposed"):
            table = _transposed(table, column, options)
    _unpack(table)
    return table


def _first_named(table: Table, wanted: list[str]) -> str | None:
    by_name = {names.squashed(name): name for name in table.columns}
    return next((by_name[name] for name in wanted if name in by_name), None)


def _as_exported(table: Table) -> Table:
    if not table.is_ours:
        # CSV has an apostrophe before whatever a spreadsheet would take for a formula.
        guard = r"^'('*[-=+@])"
        table.columns = {re.sub(guard, r"\1", n): cells.str.replace(guard, "$1") for n, cells in table.columns.items()}
    table.is_ours = True
    fields = {"group": "group", "method": "method", "role": "role", "flags": "flags", "paper": "paper"}
    fields[FOLDED_SEEDS] = "ignore"
    for name in table.columns:
        other = "ignore" if name in _OUR_HEADER else "config" if name.startswith("config.") else "metric"
        table.uses[name] = fields.get(name, other)
    return table


def _column_of_metrics(table: Table, named_metric: str | None, is_certain: bool) -> str | None:
    """The column that names each row's metric, in a table whose other columns are methods."""
    texts = [name for name, cells in table.columns.items() if share_of_numbers(cells) == 0]
    if is_certain:
        return named_metric or next(iter(texts or table.columns))
    if any(map(names_a_metric, table.columns)):
        return None
    has_method_column = _first_named(table, names.METHOD)
    if named_metric in texts and not has_method_column:
        return named_metric
    for name in texts[:3]:
        cells = table.columns[name].drop_nulls().head(100).unique().to_list()
        like_metrics = sum(names_a_metric(cell) or names.is_measured(cell) for cell in cells)
        are_methods = any(map(names.is_method, table.columns))
        if like_metrics and (are_methods or (like_metrics > len(cells) / 2 and not has_method_column)):
            return name
    return None


def _transposed(table: Table, metric: str, options: Options) -> Table:
    shared = [
        name
        for name, cells in table.columns.items()
        if name == metric or share_of_numbers(cells) == 0 or names.squashed(name) in (*names.GROUP, "seed", "epoch")
    ]
    methods = [name for name in table.columns if name not in shared]
    if not methods:
        return table
    rows = pl.int_range(len(table) * len(methods), eager=True)
    fill = "forward" if table.is_printed else None
    columns = {
        "metric" if name == metric else name: (
            table.columns[name].forward_fill() if fill else table.columns[name]
        ).gather(rows % len(table))
        for name in shared
    }
    columns |= {"method": pl.Series(methods).gather(rows // len(table))}
    columns |= {"value": pl.concat([table.columns[name] for name in methods])}
    long = replace(table, columns=columns, lines=table.lines.gather(rows % len(table)), notes=["Methods are columns."])
    return _pivoted(long, "metric", "value", options)


def _pivoted(table: Table, metric: str, value: str, options: Options) -> Table:
    """The columns that describe a value join it or its heading. All the others together identify a result."""
    rest = {name: cells for name, cells in table.columns.items() if name not in (metric, value)}
    headings, values, notes = table.columns[metric], table.columns[value], list(table.notes)
    if headings.has_nulls():
        raise StoreError(f"The value on {table.where(headings.is_null().arg_true()[0])} has no metric's name.")
    for name, cells in list(rest.items()):
        kind, said = names.squashed(name), options.get("column", name)
        if said not in (None, "ignore"):
            continue
        if said or kind in names.BOOKKEEPING or _ABOUT_A_VALUE.fullmatch(kind) or _counts_rows(name, cells):
            notes.append(f"Column {name!r} is left out.")
        elif kind in names.DEVIATION:
            values = (values + " ± " + cells).fill_null(values)
        elif kind == "unit":
            headings = (headings + " (" + cells.replace({"percent": "%"}) + ")").fill_null(headings)
        elif kind in ("direction", "higherisbetter"):
            arrows = cells.str.to_lowercase().str.replace(r"^(high|max|up|true).*", "↑")
            headings = (headings + " " + arrows.str.replace(r"^(low|min|down|false).*", "↓")).fill_null(headings)
        elif kind == "split" and "forget" in (splits := set(cells.drop_nulls().unique())) and splits <= {*names.SPLITS}:
            headings = (headings + "_" + cells).fill_null(headings)
        else:
            continue
        del rest[name]

    keys = [f"key {number}" for number in range(len(rest))]
    long = pl.DataFrame({**dict(zip(keys, rest.values(), strict=True)), "heading": headings, "value": values})
    long = long.with_columns(line=table.lines).with_row_index("row")
    long = long.with_columns(first=pl.col("row").first().over(keys or pl.lit(0)))
    firsts = long["first"].unique(maintain_order=True)
    check_size(len(firsts), headings.n_unique())
    wide = replace(table, columns={name: cells.gather(firsts) for name, cells in rest.items()}, notes=notes)
    wide.lines, wide.cell_lines, wide.uses = table.lines.gather(firsts), {}, dict(table.uses)
    parts = long.select("heading", "value", "line", result=firsts.search_sorted(long["first"]))
    for (heading,), part in parts.partition_by("heading", as_dict=True).items():
        _check_once(part, table.place, heading, taken=heading in wide.columns)
        spots = pl.repeat(None, len(firsts), dtype=pl.UInt32, eager=True)
        spots.scatter(part["result"], pl.int_range(len(part), dtype=pl.UInt32, eager=True))
        wide.columns[heading], wide.cell_lines[heading] = (
            part[name].gather(spots).alias("") for name in ("value", "line")
        )
        if not names.is_setting(heading) and share_of_numbers(part["value"]):
            wide.uses[heading] = "metric"
    return wide


def _counts_rows(name: str, cells: pl.Series) -> bool:
    return name == "column 1" and cells.str.contains(r"^\d+$").all()


def _check_once(part: pl.DataFrame, place: str, heading: str, taken: bool) -> None:
    if taken:
        raise StoreError(f"{heading!r} names both a column and, on {place} {part['line'][0]}, a metric. Rename one.")
    if part["result"].n_unique() < len(part):
        twice = part.filter(pl.col("result").is_duplicated())
        first, second = twice.filter(result=twice["result"][0])["line"][:2]
        raise StoreError(
            f"{place.capitalize()}s {first} and {second} both give {heading!r} for one method and config. "
            "Add a column, such as seed, that tells them apart."
        )


def _unpack(table: Table) -> None:
    """A tuple of numbers, or a config such as `lr=0.1 epochs=2`, becomes a column for each part."""
    columns: dict[str, pl.Series] = {}
    for name, cells in table.columns.items():
        filled, parts = cells.drop_nulls(), {name: cells}
        if len(filled) and filled[0].startswith("(") and not names.is_setting(name):
            if filled.str.contains(_TUPLE).all():
                items = cells.str.extract_all(r"[-+.\deE]+")
                count = max(items.list.len().drop_nulls())
                parts = {f"{name}.{at + 1}": items.list.get(at, null_on_oob=True) for at in range(count)}
        elif len(filled) and names.squashed(name) in names.PACKED_CONFIG and filled.str.contains(r"^[^=\s]+=").all():
            configs = {
                text: dict(re.findall(r"([^=\s,;]+)=(.*?)(?=[,;\s]+[^=\s,;]+=|$)", text)) for text in filled.unique()
            }
            keys = dict.fromkeys(key for text in filled.unique(maintain_order=True) for key in configs[text])
            check_size(len(cells), len(keys))
            parts = {
                f"config.{key}": cells.replace({text: config.get(key) or None for text, config in configs.items()})
                for key in keys
            }
        columns |= parts
    table.columns = columns
