"""Draws a figure as lines of text, with plotext."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotext
from rich.text import Text
from textual.color import Color

from store.db.margins import Array
from tui.formatting.text import plain
from tui.plots.figure import Figure, Series, Tone

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_MOST_STEPS = 20
_LEGEND_GLYPHS = {"bars": "▇", "steps": "─", "dots": "·", "line": "─", "rule": "┊", "points": ""}


@dataclass(frozen=True)
class Axis:
    """An axis's range. plotext is always given a linear scale: on a log axis, the values' logarithms."""

    low: float
    high: float
    is_log: bool

    @classmethod
    def around(cls, values: Array, is_log: bool, margin: float) -> "Axis":
        low, high = (math.log10(end) if is_log else float(end) for end in (values.min(), values.max()))
        pad = (high - low) * margin if high > low else max(abs(low) / 10, 0.5)
        return cls(low - pad, high + pad, is_log)

    def place(self, values: Array) -> Array:
        return np.log10(values) if self.is_log else values

    def ticks(self, most: int) -> tuple[list[float], list[str]]:
        """The places and labels of ticks at round numbers."""
        if self.is_log and self.high - self.low > 0.7:
            decades = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil((self.high - self.low) / most))
            factors = (1, 2, 5) if 3 * (self.high - self.low) <= most else (1,)
            values = np.array([factor * 10.0**decade for decade in decades for factor in factors])
        else:
            low, high = (10**end if self.is_log else end for end in (self.low, self.high))
            power = 10.0 ** math.floor(math.log10((high - low) / most))
            step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * most >= high - low)
            values = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        ticks = [
            (at, f"{value:.6g}")
            for at, value in zip(self.place(values).tolist(), values, strict=True)
            if self.low <= at <= self.high
        ]
        return [at for at, _ in ticks], [label for _, label in ticks]


def draw(figure: Figure, width: int, height: int, colour: Callable[[Tone], str], background: str) -> list[Text]:
    drawn = [series for series in figure.series if len(series.x)]
    is_histogram = any(series.is_histogram for series in drawn)
    across = Axis.around(np.concatenate([series.x for series in drawn]), figure.log_x, 0 if is_histogram else 0.04)
    heights = np.concatenate([series.y for series in drawn])
    up = Axis(0, heights.max() or 1, False) if is_histogram else Axis.around(heights, figure.log_y, 0.05)

    plot = _blank(width, height, across, up, is_histogram)
    for series in drawn:
        _add(plot, series, across, up, plotext.pixel(Color.parse(colour(series.tone)).rgb), width, height)
    lines = list(Text.from_ansi(plot.build().string()).split())
    for line in lines:
        line.stylize_before(colour("muted"))
        line.stylize(f"on {background}")
    for series in drawn:
        if series.kind == "bars":
            _fill_bars(lines[:-1], series, across, up, colour(series.tone))
    return lines


def _fill_bars(lines: list[Text], series: Series, across: Axis, up: Axis, colour: str) -> None:
    """Adds bars behind what is drawn, in eighths of a cell. plotext's own are coarser, and lines cut holes in them."""
    # Each column shows the bin under its middle, or the tallest of those whose middles it holds.
    width, middles = len(lines[0]), (series.x[:-1] + series.x[1:]) / 2
    columns = across.low + (np.arange(width) + 0.5) / width * (across.high - across.low)
    shares = series.y[np.searchsorted(series.x, columns).clip(1, len(series.y)) - 1]
    np.maximum.at(shares, ((middles - across.low) / (across.high - across.low) * width).astype(int), series.y)
    heights = np.ceil(shares / up.high * 8 * len(lines)).astype(int)
    for row, line in enumerate(reversed(lines)):
        eighths = (heights - 8 * row).clip(0, 8).tolist()
        cells = list(zip(line.plain, eighths, strict=False))
        line.plain = "".join(_EIGHTHS[filled] if drawn == " " else drawn for drawn, filled in cells)
        marks = "".join(_bar_layer(drawn, filled) for drawn, filled in cells)
        for run in re.finditer("f+|b+", marks):
            line.stylize(colour if run[0][0] == "f" else f"on {colour}", *run.span())


def _bar_layer(drawn: str, eighths: int) -> str:
    """Where a cell takes the bar's colour: f for its foreground, b for its background, or a space for neither."""
    if drawn == " ":
        return "f"
    return "b" if eighths >= 4 else " "


def legend(figure: Figure, colour: Callable[[Tone], str], width: int) -> list[Text]:
    """The series' names and glyphs, on as many lines as they need."""
    lines = [Text()]
    for series in figure.series:
        if series.name and len(series.x):
            key = _LEGEND_GLYPHS[series.kind] + series.glyph
            entry = Text.assemble(" ", (key, colour(series.tone)), f" {plain(series.name)} ")
            if lines[-1] and lines[-1].cell_len + entry.cell_len > width + 1:
                lines.append(Text())
            lines[-1].append(entry)
    return lines


def _blank(width: int, height: int, across: Axis, up: Axis, is_histogram: bool) -> Any:
    plotext.terminal.limit(False, False)
    plot = plotext.figure
    plot.clear()
    plot.theme("colorless")
    plot.plot_size(width, height)
    plot.axes(False)
    plot.axes(not is_histogram, axis="x", side="lower")
    plot.axes(not is_histogram, axis="y", side="left")
    for name, axis, most in (("x", across, min(14, width // 6)), ("y", up, max(3, min(10, height // 2)))):
        plot.ruler(name).lim(axis.low, axis.high)
        plot.ruler(name).alignment(lim="edge")
        plot.ruler(name).ticks(*axis.ticks(most))
    if is_histogram:
        plot.ruler("y").frequency(0)
        plot.ruler("y").ticks([], [])
        # plotext draws no ruler without a signal, and the bars are not one.
        plot.draw(plot.signal([across.low], [0], marker=" "))
    return plot


def _add(plot: Any, series: Series, across: Axis, up: Axis, ink: Any, width: int, height: int) -> None:
    x, y = across.place(series.x), up.place(series.y)

    def signal(xs: Array, ys: Array, symbol: str) -> Any:
        return plot.signal(xs.tolist(), ys.tolist(), marker=plotext.marker(symbol, ink))

    if series.kind == "rule":
        plot.line(float(x[0]), "vertical", pixel=ink, style="dotted")
    elif series.kind == "line":
        plot.draw(signal(x, y, "braille").lines())
    elif series.kind == "points":
        cells = np.round((x - across.low) / (across.high - across.low) * width) * (height + 1)
        cells += np.round((y - up.low) / (up.high - up.low) * height)
        # One point for each cell.
        in_cell = np.full((width + 1) * (height + 1), -1)
        in_cell[cells.astype(int)] = np.arange(len(cells))
        visible = in_cell[in_cell >= 0]
        if series.show_labels:
            for point in visible:
                on_left = x[point] > (across.low + across.high) / 2
                label = plotext.colorize(plain(series.labels[point])[: width // 3], ink)
                beside = x[point] + (-2 if on_left else 2) * (across.high - across.low) / width
                plot.draw(plot.text(float(beside), float(y[point]), label, alignment="right" if on_left else "left"))
        plot.draw(signal(x[visible], y[visible], series.glyph))
    elif series.kind != "bars":
        _add_outline(plot, series, signal, cell=(across.high - across.low) / width)


def _add_outline(plot: Any, series: Series, signal: Callable[[Array, Array, str], Any], cell: float) -> None:
    """Outlines a histogram from its first bin in use to its last: wide bins as steps, and narrow ones as a curve."""
    used = np.flatnonzero(series.y)
    if not len(used):
        return
    edges, shares = series.x[used[0] : used[-1] + 2], series.y[used[0] : used[-1] + 1]
    centres = (edges[:-1] + edges[1:]) / 2
    if len(series.y) <= _MOST_STEPS:
        x, y = edges.repeat(2), np.concatenate([[0], shares.repeat(2), [0]])
    else:
        x, y = np.concatenate([edges[:1], centres, edges[-1:]]), np.concatenate([[0], shares, [0]])
    if series.kind == "dots":
        dotted = np.arange(x[0], x[-1], cell)
        plot.draw(signal(dotted, np.interp(dotted, x, y), "braille"))
    else:
        plot.draw(signal(x, y, "braille").lines())
    if series.glyph:
        peak = [shares.argmax()]
        plot.draw(signal(centres[peak], shares[peak], series.glyph))
