"""Lays out one group of a ranking as lines of text, for the dashboard and for `rank`.

Each group has its own columns, because groups report different metrics on different scales.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import cast

from rich.cells import cell_len
from rich.text import Text

from engine.scoring.noise import noise_warning
from store.db.results import Result
from store.metrics import Direction, Kind, Metric
from store.ranking.table import Ranking, Row
from store.ranking.wording import config_text, decimals, number, remarks
from tui.formatting.text import Palette, bar, fit, plain

_GAP = 2
_WIDEST_NAME = 28
_WIDEST_CONFIG = 64
_NARROWEST_CONFIG = 14
_NARROW_REMARKS, _WIDE_REMARKS = 12, 34


@dataclass(frozen=True)
class Column:
    """One column of a group's table, with the function that writes its cells."""

    key: str | None
    """What a click on its header sorts by."""
    title: str
    width: int
    cell: Callable[[Row], tuple[str, str]]
    """The text and its style."""
    right: bool = False
    unit: str = ""


class GroupLayout:
    """Chooses the columns that fit a width, and writes the group's heading, header and rows."""

    def __init__(
        self,
        ranking: Ranking,
        rows: range,
        width: int,
        palette: Palette,
        hidden: Collection[str] = (),
        scrolled: int = 0,
        sampled: int = 40,
    ) -> None:
        """Scrolling drops the config, and then a metric at a time. The ranked metric, its utility and companion stay.

        Columns are sized for `sampled` rows at the group's ends, and for those with the longest name and flags.
        """
        self._ranking, self._palette, self._width = ranking, palette, width
        self._is_sampled = len(rows) > sampled
        ends = (
            [*rows[: sampled * 3 // 4], *rows[-sampled // 4 :], *ranking.widest_rows(rows)]
            if self._is_sampled
            else rows
        )
        self._sample = [ranking.row(index) for index in ends]
        metrics = ranking.metrics_at(rows.start)
        by_key = {metric.key: metric for metric in metrics}
        self._ranked = by_key.get(ranking.metric.key)
        self._utility = next((by_key[each.key] for each in ranking.board.utilities if each.key in by_key), None)
        pinned = [self._ranked] if self._ranked else []
        if self._ranked and self._utility and self._utility != self._ranked and _needs_utility(self._ranked):
            pinned.append(self._utility)
        self._companion = by_key.get(ranking.metric.companion)
        if self._companion and self._companion not in pinned:
            pinned.append(self._companion)
        others = [metric for metric in metrics if metric not in pinned and metric.key not in hidden]
        values = ranking.frame["value"].slice(rows.start, len(rows)).abs()
        self._largest = cast(float, values.max() or 1.0)
        self._rank_width = max(2, len(str(len(rows))))
        skipped = max(0, min(scrolled, len(others)) - 1)
        self.columns, self.columns_left_out = self._columns(pinned, others[skipped:], with_config=not scrolled)

    def heading(self) -> Text:
        result, palette = self._sample[0].result, self._palette
        paper = result.details.get("paper", "")
        name = paper if result.group and result.group in paper else result.group
        parts = [result.source]
        if measured := next((row.result.details for row in self._sample if "floors" in row.result.details), None):
            key = self._ranking.metric.key
            floor = measured["floors"].get(key)
            parts.append(f"KLoM floor {measured['floor']:.2f}" if floor is None else f"floor {floor:.2f}")
            if noise_warning(measured.get("models", 100)):
                parts.append("too few models: mostly noise")
        if self._ranked and self._ranked.companion:
            original = self._ranking.board.reference(result.group, "original")
            parts.append(_original_values(original, self._ranked, self._companion))
        if self._ranked is None:
            parts.append(f"{self._ranking.metric.label} not reported")
        elif self._ranked.kind is Kind.FORGETTING and self._utility is None:
            parts.append("utility not reported")
        if self._ranked and self._ranked.caveat:
            parts.append(self._ranked.better)
        if any(column.title.endswith("*") for column in self.columns):
            parts.append("* column inferred")
        if paper not in ("", name):
            parts.append(paper)
        text = Text.assemble((f" {plain(name)}".rstrip(), f"bold {palette.accent}"))
        separator = " · " if name else " "
        text.append(plain(separator + " · ".join(parts)), palette.muted)
        text.truncate(self._width, overflow="ellipsis")
        return text

    def header(self) -> list[Text]:
        """Two lines: the columns' names, and their directions and units."""
        names = Text(f" {'#':>{self._rank_width + 1}} ", self._palette.muted)
        units = Text(" " * names.cell_len, self._palette.muted)
        for column in self.columns:
            style = "bold" if column.key == self._ranking.metric.key else ""
            if column.key is not None and column.key == self._ranking.view.sort:
                style = "bold underline"
            names.append(f" {fit(column.title, column.width, column.right)} ", style)
            units.append(f" {fit(column.unit, column.width, column.right)} ")
        if self.columns_left_out:
            units.rstrip()
            units.append(fit(f"+{self.columns_left_out} →", self._width - units.cell_len - 1, right=True))
        return [names, units]

    def line(self, index: int, row: Row, is_marked: bool = False) -> list[tuple[str, str]]:
        """Pieces of text, each with its style."""
        palette = self._palette
        is_level = "intervals" in row.result.details and self._ranking.is_level_with_previous(index)
        sign = "≈" if is_level else ""
        rank = f"{sign}{row.rank or '·'}".rjust(self._rank_width + 1)
        muted = "" if row.rank else palette.muted
        pieces = [
            ("●" if is_marked else " ", palette.warning),
            (f"{rank} ", f"bold {palette.good}" if row.rank == 1 else muted),
        ]
        for column in self.columns:
            content, style = column.cell(row)
            pieces.append((f" {fit(content, column.width, column.right)} ", f"{muted} {style}".strip()))
        return pieces

    def column_at(self, x: int) -> str | None:
        x -= self._rank_width + 3
        for column in self.columns:
            if 0 <= x < column.width + _GAP:
                return column.key
            x -= column.width + _GAP
        return None

    def _columns(self, pinned: list[Metric], others: list[Metric], with_config: bool) -> tuple[list[Column], int]:
        """Gives room in order of need: name, pinned metrics, remarks, config, bar, other metrics."""
        name = self._column("method", "method", self._name, _WIDEST_NAME)
        values = [self._metric_column(metric) for metric in pinned]
        notes = self._column(None, "", self._remarks, _NARROW_REMARKS if self._width < 110 else _WIDE_REMARKS)
        if self._is_sampled and self._sample[0].result.source == "measured":
            # Any of the other rows may be at the floor, or a stand-in.
            notes = replace(notes, width=max(notes.width, _NARROW_REMARKS))
        config = self._column("config", "config", self._config, _WIDEST_CONFIG if with_config else 0)
        room = self._width - self._rank_width - 3 - sum(column.width + _GAP for column in [name, *values, notes])
        wanted = config.width
        if wanted:
            share = room if room < 40 else room // 3
            config = replace(config, width=min(config.width, max(_NARROWEST_CONFIG, share - _GAP)))
            room -= config.width + _GAP
        if room < 0:
            name = replace(name, width=max(min(name.width, 10), name.width + room))
        if self._ranked and room >= 40:
            width = min(16, room // 5)
            values.insert(1, Column(None, "", width, lambda row: self._bar(row, width)))
            room -= width + _GAP
        shown = 0
        for metric in others:
            column = self._metric_column(metric)
            if column.width + _GAP > room:
                break
            room -= column.width + _GAP
            values.append(column)
            shown += 1
        config = replace(config, width=min(wanted, config.width + max(0, room)))
        return [column for column in [name, config, *values, notes] if column.width], len(others) - shown

    def _column(self, key: str | None, title: str, cell: Callable[[Row], tuple[str, str]], most: int) -> Column:
        widest = max(cell_len(cell(row)[0]) for row in self._sample)
        return Column(key, title, min(most, max(widest, len(title))) if widest else 0, cell)

    def _metric_column(self, metric: Metric) -> Column:
        key, is_ranked = metric.key, metric == self._ranked
        places = decimals([row.result.metrics[key] for row in self._sample if key in row.result.metrics])

        def cell(row: Row) -> tuple[str, str]:
            text = number(value := row.result.metrics.get(key), places)
            if value is not None and "estimate" in row.result.flags:
                text = f"~{text}"
            return text + spread(row).ljust(spread_width), "bold" if is_ranked and row.rank else ""

        def spread(row: Row) -> str:
            if key in row.deviations:
                deviation = number(row.deviations[key], max(places, 2))
                return f" ±{deviation} sd" if row.folded_ids else f" ± {deviation}"
            half = row.half_interval(key) if is_ranked else None
            return "" if half is None else f" ±{half:.2f} ci"

        spread_width = max(len(spread(row)) for row in self._sample)
        title = plain(f"{metric.label}*" if metric.inferred else metric.label)
        unit = plain(f"{metric.arrow} {metric.unit}".strip())
        widest = max(len(cell(row)[0]) for row in self._sample)
        # Rows beyond the sample may be a little wider.
        slack = 2 if self._is_sampled else 0
        width = max(min(_WIDEST_NAME, max(cell_len(title), cell_len(unit))), widest + slack)
        return Column(key, title, width, cell, right=True, unit=unit)

    def _name(self, row: Row) -> tuple[str, str]:
        if row.result.role != "method":
            return plain(row.result.method), "italic"
        return plain(row.result.method), "bold" if row.rank == 1 else ""

    def _config(self, row: Row) -> tuple[str, str]:
        return plain(config_text(row.result.config, self._ranking.differing_keys)), self._palette.muted

    def _remarks(self, row: Row) -> tuple[str, str]:
        words, palette = remarks(row, self._ranking.metric), self._palette
        if not {"diverged", "unreliable", "collapsed"}.isdisjoint(words):
            style = palette.bad
        elif "estimate" in words:
            style = palette.warning
        elif "at floor" in words:
            style = palette.good
        else:
            style = palette.muted
        return plain(", ".join(words)), style

    def _bar(self, row: Row, width: int) -> tuple[str, str]:
        value = row.result.metrics.get(self._ranking.metric.key, 0)
        style = self._palette.accent if row.rank else self._palette.muted
        return bar(abs(value) / self._largest, width), style


def _needs_utility(metric: Metric) -> bool:
    """Whether a destroyed model may score well on it."""
    return metric.kind is Kind.FORGETTING or metric.direction is Direction.RETRAIN


def _original_values(original: Result | None, metric: Metric, companion: Metric | None) -> str:
    """What the untouched model scores on a metric and on its companion."""
    if original is None or companion is None or not {metric.key, companion.key} <= original.metrics.keys():
        return "original not reported"
    # A label such as KLoM keeps its capitals.
    label = companion.label.lower() if companion.label[1:].islower() else companion.label
    return f"original {_short_value(original, metric)}, {label} {_short_value(original, companion)}"


def _short_value(result: Result, metric: Metric) -> str:
    value = result.metrics[metric.key]
    if metric.unit == "%":
        return f"{value:.1f}%"
    return number(value) if 0 < abs(value) < 2 else f"{value:.1f}"
