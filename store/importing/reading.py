"""Turns a table into results, and says how it was understood."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from store.db.results import ROLES
from store.errors import StoreError
from store.importing import names
from store.importing.columns import bare_name, column_uses
from store.importing.measures import Measure, MeasureReader
from store.importing.numbers import NumberReader, share_of_numbers
from store.importing.options import NoResults, Options
from store.importing.shapes import widened
from store.importing.table import Table, repeated, text_column

_SUMMARY_ROWS = r"(?i)^(grand )?(total|sum|average|avg\.?|mean):?$"


@dataclass(frozen=True)
class Reading:
    uses: dict[str, str]
    """What each column of the file is for."""
    measures: list[Measure]
    config: dict[str, pl.Series]
    rows: pl.DataFrame
    """group, method, role and flags, then the details."""
    notes: list[str]
    benchmark: str | None

    @cached_property
    def references(self) -> dict[str, str]:
        return dict(
            self.rows.filter(pl.col("role") != "method").select("method", "role").unique(maintain_order=True).rows()
        )


def read_table(table: Table, options: Options, default_method: str) -> Reading:
    if not len(table) or not table.columns:
        raise NoResults("It has no rows.")
    table = widened(table, options)
    if not table.is_ours and not any(map(share_of_numbers, table.columns.values())):
        raise NoResults("No column holds numbers.")
    _drop_other_rows(table)
    uses = column_uses(table, options)
    of_use = {
        use: [name for name in uses if uses[name] == use] for use in {*uses.values(), "group", "config", "metric"}
    }
    if table.is_printed:
        table.columns |= {
            name: table.columns[name].forward_fill() for name in of_use["group"] + of_use.get("method", [])
        }

    numbers = NumberReader(table, options)
    reader = MeasureReader(table, of_use["metric"], numbers, options)
    measures = [measure for measure in reader.measures() if measure.values.is_not_null().any()]
    if not measures:
        raise NoResults("No column holds a metric's numbers. Name one with --column NAME=metric.")
    uses |= dict.fromkeys(of_use["metric"], "ignore") | {measure.column: "metric" for measure in measures}
    uses |= dict.fromkeys(reader.deviation_columns, "deviation")

    settings = {name: numbers.settings(table.columns[name]) for name in uses if uses[name] in ("group", "config")}
    kept = [name for name in settings if name not in ("group", "section")]
    keys = [bare_name(name) for name in kept]
    config = dict(zip(kept if repeated(keys) else keys, map(settings.__getitem__, kept), strict=True))
    special = {use: table.columns[columns[0]] for use, columns in of_use.items() if columns}
    methods = _methods(table, special.get("method"), options, default_method)
    groups = {bare_name(name): settings[name] for name in of_use["group"]}
    if "paper" in special and special["paper"].n_unique() > 1 and _compares_within(special["paper"], methods, table):
        groups["paper"] = special["paper"]
    rows = pl.DataFrame({"method": methods, table.place: table.lines}).with_columns(
        group=_group_names(table.title, groups),
        role=_roles(methods, special.get("role"), options, table.is_ours),
        flags=_flags(special.get("flags")),
        **_details(table, special, measures),
    )
    identities = pl.DataFrame({str(at): each for at, each in enumerate([rows["group"], methods, *config.values()])})
    if alike := len(rows) - identities.hash_rows().n_unique():
        table.notes.append(f"{alike:,} of the rows repeat another's method and config. All are kept.")
    return Reading(uses, measures, config, rows, list(dict.fromkeys(table.notes)), table.benchmark)


def _drop_other_rows(table: Table) -> None:
    """Notes under a table, and the totals that a spreadsheet adds, are not results."""
    if table.is_ours or len(table.columns) < 2:
        return
    cells = pl.DataFrame({str(at): column for at, column in enumerate(table.columns.values())})
    is_total = pl.col("0").str.contains(_SUMMARY_ROWS).fill_null(False)
    is_alone = pl.sum_horizontal(pl.all().is_not_null()) < 2
    others = cells.select(is_alone | is_total).to_series()
    if others.all():
        raise NoResults("No row holds both a name and a value.")
    if others.any():
        lines = ", ".join(map(str, table.lines.filter(others).head(8))) + ", …" * (others.sum() > 8)
        table.notes.append(f"Left out as a total, or for want of values: {table.place} {lines}.")
        table.keep(~others)


def _methods(table: Table, cells: pl.Series | None, options: Options, default: str) -> pl.Series:
    given = options.get("method")
    if cells is None or (given and table.benchmark):
        if not given:
            table.notes.append(f"No column names the method, so it is {default!r}, from the path. --method sets it.")
        return text_column([given or default]).new_from_index(0, len(table))
    if cells.has_nulls() and not given:
        raise StoreError(f"The result on {table.where(cells.is_null().arg_true()[0])} has no method. Fill it in.")
    return cells.fill_null(given) if given else cells


def _compares_within(papers: pl.Series, methods: pl.Series, table: Table) -> bool:
    """A paper that reports several methods is a group. One that is only cited for its method is not."""
    return not table.is_ours and pl.DataFrame({"paper": papers, "method": methods}).n_unique() > papers.n_unique()


def _group_names(title: str, columns: dict[str, pl.Series]) -> pl.Expr:
    """A number says little alone, so it follows its column's name."""
    parts = [pl.lit(title or None, pl.String)]
    for name, cells in columns.items():
        is_number = name != "group" and cells.str.contains(r"^[-\d.,e%]+$|^(true|false)$").any()
        parts.append(pl.lit(f"{name} " + cells if is_number else cells))
    return pl.concat_str(parts, separator=", ", ignore_nulls=True)


def _roles(methods: pl.Series, cells: pl.Series | None, options: Options, is_ours: bool) -> pl.Series:
    distinct = methods.unique()
    # The expression leaves few names for Python to look at, where every run has its own.
    likely = distinct.filter(
        distinct.str.contains(r"(?i)r.?train|retain|ora|gold|ori|scr|unl|noth|iden|ful|tar|bas|mod")
    )
    beside_retrain = cells is not None or any(names.reference_role(name) == "retrain" for name in likely)
    by_name = {name: role for name in likely if not is_ours and (role := names.reference_role(name, beside_retrain))}
    roles = methods.replace_strict(by_name, default="method", return_dtype=pl.String)
    if cells is not None:
        stated = {**dict(zip(ROLES, ROLES, strict=True)), "oracle": "retrain", "false": "method", "0": "method"}
        said = cells.str.to_lowercase()
        is_reference = said.is_in(["true", "1", "yes", "reference"]).fill_null(False)
        roles = roles.set(is_reference & (roles == "method"), "original")
        roles = said.replace_strict(stated, default=None, return_dtype=pl.String).fill_null(roles)
    for option, name in options.answers:
        if option == "role" and (named := methods.str.to_lowercase() == name.lower()).any():
            roles = roles.set(named, options.get("role", name))
    return roles


def _flags(cells: pl.Series | None) -> pl.Series | pl.Expr:
    if cells is None:
        return pl.lit("")
    return cells.str.extract_all(r"\b(estimate|diverged|unreliable)\b").list.join(" ").fill_null("")


def _details(table: Table, special: dict[str, pl.Series], measures: list[Measure]) -> dict[str, pl.Series | pl.Expr]:
    details: dict[str, pl.Series | pl.Expr] = {}
    if "paper" in special:
        details["paper"] = special["paper"]
    if "notes" in special:
        details["notes"] = pl.concat_list(pl.lit(special["notes"]))
    if table.cell_lines:
        details[f"{table.place}s"] = pl.concat_list(map(pl.lit, table.cell_lines.values())).list.drop_nulls()
    return details
