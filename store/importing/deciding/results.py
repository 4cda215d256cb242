"""Turns a table of text into results, by deciding its layout, columns, roles, metrics and groups in turn."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from store.errors import StoreError
from store.importing.deciding.columns import column_uses
from store.importing.deciding.groups import group_names
from store.importing.deciding.layouts import widened
from store.importing.deciding.metrics import ImportedMetric, MetricReader
from store.importing.deciding.numbers import NumberReader
from store.importing.deciding.roles import roles_of
from store.importing.options import NoResults, Options, as_flag
from store.importing.readers.table import Table, repeated, text_column
from store.importing.vocabulary import names
from store.importing.vocabulary.cells import is_figure, share_of_numbers


@dataclass
class ResultTable:
    """The results in one table of a file, a column at a time, and how the table was understood."""

    path: Path
    source: Table
    uses: dict[str, str]
    """What each column of the file is for."""
    metrics: list[ImportedMetric]
    config: dict[str, pl.Series]
    rows: pl.DataFrame
    """group, method, role and flags, then the details."""

    @property
    def notes(self) -> list[str]:
        return self.source.notes

    @cached_property
    def references(self) -> dict[str, str]:
        references = self.rows.filter(pl.col("role") != "method").select("method", "role")
        return dict(references.unique(maintain_order=True).rows())

    def values(self, key: str) -> pl.Series:
        """A metric for every row; null where it is missing."""
        found = (each.values for each in self.metrics if each.metric.key == key)
        return next(found, pl.Series(dtype=pl.Float64).clear(len(self.rows)))


def decide(table: Table, path: Path, default_method: str, options: Options) -> ResultTable:
    """Raises a Question where only the user can know."""
    if not len(table) or not table.columns:
        raise NoResults("It has no rows.")
    if table.is_printed and names.is_column(next(iter(table.columns)), "parameter") and not options.get("layout"):
        raise NoResults("It lists settings. If they are results, add --layout wide.")
    table = widened(table, options, path.stem)
    if not table.is_ours and not any(map(share_of_numbers, table.columns.values())):
        raise NoResults("No column holds numbers.")
    _drop_other_rows(table)
    uses = column_uses(table, options)
    _fill_merged_cells(table, uses)
    by_use = {use: table.columns[name] for name, use in reversed(uses.items())}
    methods = _methods(table, by_use.get("method"), options, default_method)
    roles = roles_of(methods, by_use.get("role"), options, table.is_ours)

    numbers = NumberReader(table, options)
    metrics = _metric_columns(table, uses, numbers, roles, options)
    settings = {name: numbers.settings(table.columns[name]) for name in uses if uses[name] in ("group", "config")}
    groups = {names.bare_name(name): cells for name, cells in settings.items() if uses[name] == "group"}
    if "paper" in by_use and not table.is_ours and _papers_are_groups(by_use["paper"], methods):
        groups["paper"] = by_use["paper"]
    rows = pl.DataFrame({"method": methods, table.place: table.lines}).with_columns(
        group=group_names(table.title, groups, table.is_ours), role=roles, flags=_flags(by_use.get("flags"))
    )
    if "paper" in by_use:
        rows = rows.with_columns(paper=by_use["paper"])
    if "status" in by_use:
        rows = _with_failures(rows, by_use["status"], table)
    if table.cell_lines:
        lines = pl.concat_arr(map(pl.lit, table.cell_lines.values())).arr.to_list()
        has_gaps = any(each.has_nulls() for each in table.cell_lines.values())
        rows = rows.with_columns((lines.list.drop_nulls() if has_gaps else lines).alias(f"{table.place}s"))
    config = _config(settings)
    identities = pl.DataFrame({str(at): each for at, each in enumerate([rows["group"], methods, *config.values()])})
    if alike := len(rows) - identities.hash_rows().n_unique():
        table.notes.append(f"{alike:,} of the rows repeat another's method and config. All are kept.")
    return ResultTable(path, table, uses, metrics, config, rows)


def _drop_other_rows(table: Table) -> None:
    """Notes under a table, rows of dashes, and the totals that a spreadsheet adds, are not results."""
    if table.is_ours or len(table.columns) < 2:
        return
    cells = pl.DataFrame({str(at): column for at, column in enumerate(table.columns.values())})
    first = pl.col("0").str.to_lowercase().str.strip_suffix(":")
    is_total = first.is_in(names.CELLS["total"]).fill_null(False)
    is_alone = pl.sum_horizontal(pl.all().is_not_null()) < 2
    others = cells.select(is_alone | is_total).to_series()
    for row in cells.select(first.is_null() | first.is_in(names.CELLS["absent"])).to_series().arg_true().head(100):
        if not any(is_figure(text) for text in cells.row(row) if text):
            others[row] = True
    if others.all():
        raise NoResults("No row holds both a name and a value.")
    if others.any():
        table.notes.append(f"Left out as a total, or for want of values: {table.places(others.arg_true())}.")
        table.keep(~others)


def _fill_merged_cells(table: Table, uses: dict[str, str]) -> None:
    """In print, an empty name repeats the one above. So does a group that a spreadsheet names once over its rows."""
    for name, use in uses.items():
        cells = table.columns[name]
        if use not in ("group", "method") or not cells.has_nulls() or table.is_ours:
            continue
        is_named_once = cells[0] is not None and cells.drop_nulls().is_unique().all() and cells.count() > 1
        if table.is_printed:
            table.columns[name] = cells.forward_fill()
        elif use == "group" and is_named_once and cells.null_count() >= cells.count() and table.place != "record":
            table.columns[name] = cells.forward_fill()
            table.notes.append(f"An empty cell in column {name!r} is taken to repeat the one above.")


def _methods(table: Table, cells: pl.Series | None, options: Options, default: str) -> pl.Series:
    if cells is None:
        method = options.get("method") or table.method
        if not method:
            table.notes.append(f"No column names the method, so it is {default!r}, from the path. --method sets it.")
        return text_column([method or default]).new_from_index(0, len(table))
    if not cells.has_nulls():
        return cells
    if given := options.get("method"):
        return cells.fill_null(given)
    where = table.where(cells.is_null().arg_true()[0])
    raise StoreError(f"The result on {where} has no method. Fill it in, or add --method NAME.")


def _metric_columns(
    table: Table, uses: dict[str, str], numbers: NumberReader, roles: pl.Series, options: Options
) -> list[ImportedMetric]:
    """Those that hold any number. `uses` is corrected for the others."""
    columns = [name for name, use in uses.items() if use == "metric"]
    reader = MetricReader(table, columns, numbers, roles, options)
    metrics = [each for each in reader.metric_columns() if each.values.count()]
    if not metrics:
        unread = [note for note in table.notes if note.endswith("missing.") or "missing. So" in note]
        settings = [name for name in uses if uses[name] == "config" and share_of_numbers(table.columns[name])]
        remedy = (
            f"If {settings[0]!r} was measured, add {as_flag(('column', settings[0]), 'metric')}." if settings else ""
        )
        raise NoResults(f"No column holds a metric's numbers. {unread[0] if unread else remedy}".rstrip())
    uses |= dict.fromkeys(columns, "ignore") | {each.column: "metric" for each in metrics}
    uses |= dict.fromkeys(reader.deviation_columns, "deviation")
    return metrics


def _config(settings: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Without prefixes such as `params.`, unless two names would then be one."""
    kept = {name: cells for name, cells in settings.items() if name not in ("group", "section")}
    if repeated(map(names.bare_name, kept)):
        return kept
    return {names.bare_name(name): cells for name, cells in kept.items()}


def _papers_are_groups(papers: pl.Series, methods: pl.Series) -> bool:
    """A paper that reports several methods is a group. One that is only cited for its method is not."""
    return pl.DataFrame({"paper": papers, "method": methods}).n_unique() > papers.n_unique() > 1


def _flags(cells: pl.Series | None) -> pl.Series | pl.Expr:
    if cells is None:
        return pl.lit("")
    return cells.str.extract_all(r"\b(estimate|diverged|unreliable)\b").list.join(" ").fill_null("")


def _with_failures(rows: pl.DataFrame, status: pl.Series, table: Table) -> pl.DataFrame:
    """A run that did not finish is shown as unreliable. It is not ranked, and nothing is ranked against it."""
    has_failed = status.str.to_lowercase().str.extract(r"([a-z]+)").is_in(names.CELLS["failed"]).fill_null(False)
    if not has_failed.any():
        return rows
    table.notes.append(f"Runs that did not finish are shown but not ranked: {table.places(has_failed.arg_true())}.")
    needs_flag = has_failed & ~rows["flags"].str.contains("unreliable")
    return rows.with_columns(
        role=pl.when(has_failed).then(pl.lit("method")).otherwise("role"),
        flags=pl.when(needs_flag).then((pl.col("flags") + " unreliable").str.strip_chars()).otherwise("flags"),
        notes=pl.when(has_failed).then(pl.concat_list(pl.lit("The run's status is " + status + "."))),
    )
