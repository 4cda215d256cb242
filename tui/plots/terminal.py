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

from store.margins import Array
from tui.plots.figure import Figure, Series, Tone
from tui.text import plain

_LEGEND_GLYPHS = {"bars": "▇", "steps": "─", "dots": "··", "line": "─", "rule": "┊", "points": ""}


@dataclass(frozen=True)
class Axis:
    """plotext is always given a linear scale: on a log axis, the values' logarithms."""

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
        """At round numbers."""
        rough = (self.high - self.low) / max(2, most)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        if self.is_log and self.high - self.low > 1.5:
            step = max(step, 1)
        places = [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return places, [f"{10**place:.2g}" if self.is_log and place < 2 else self._label(place) for place in places]

    def _label(self, place: float) -> str:
        return f"{10**place:.4g}" if self.is_log else f"{place:.6g}"


def draw(figure: Figure, width: int, height: int, colour: Callable[[Tone], str], background: str) -> list[Text]:
    drawn = [series for series in figure.series if len(series.x)]
    is_histogram = any(series.is_histogram for series in drawn)
    across = Axis.around(np.concatenate([series.x for series in drawn]), figure.log_x, 0 if is_histogram else 0.04)
    heights = np.concatenate([series.y for series in drawn])
    up = Axis(0, heights.max() or 1, False) if is_histogram else Axis.around(heights, figure.log_y, 0.05)

    def build(chosen: list[Series]) -> str:
        plot = _blank(width, height, across, up, is_histogram)
        for series in chosen:
            _add(plot, series, across, up, plotext.pixel(Color.parse(colour(series.tone)).rgb), width, height)
        return plot.build().string()

    lines = list(Text.from_ansi(build(drawn), style=colour("muted")).split())
    for line in lines:
        line.stylize_before(colour("muted"))
        line.stylize(f"on {background}")
    # A line that crosses the bars keeps their colour behind it, where it would otherwise cut a hole.
    if bars := [series for series in drawn if series.kind == "bars"]:
        for line, bars_alone in zip(lines, Text.from_ansi(build(bars)).plain.splitlines(), strict=False):
            for run in re.finditer("█+", bars_alone):
                line.stylize(f"on {colour(bars[0].tone)}", *run.span())
    return lines


def legend(figure: Figure, colour: Callable[[Tone], str], width: int) -> list[Text]:
    """On as many lines as it needs."""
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
    plot.axes(height > 7, axis="x", side="lower")
    plot.axes(not is_histogram, axis="y", side="left")
    for name, axis, most in (("x", across, width // 9), ("y", up, height // 3)):
        plot.ruler(name).lim(axis.low, axis.high)
        plot.ruler(name).ticks(*axis.ticks(most))
    if is_histogram:
        plot.ruler("y").frequency(0)
        plot.ruler("y").ticks([], [])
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
        visible = np.unique(cells, return_index=True)[1]
        for point in visible if series.show_labels else ():
            on_left = x[point] > (across.low + across.high) / 2
            words = plain(series.labels[point]).encode("ascii", "replace").decode()[: width // 3]
            label = plotext.colorize(f"{words}  " if on_left else f"  {words}", ink)
            plot.draw(plot.text(float(x[point]), float(y[point]), label, alignment="right" if on_left else "left"))
        plot.draw(signal(x[visible], y[visible], series.glyph))
    else:
        _add_histogram(plot, series, signal, samples=2 * width)


def _add_histogram(plot: Any, series: Series, signal: Callable[[Array, Array, str], Any], samples: int) -> None:
    edges, shares = series.x, series.y
    centres = (edges[:-1] + edges[1:]) / 2
    if series.kind == "bars":
        x = np.linspace(edges[0], edges[-1], 2 * samples)
        y = shares[np.searchsorted(edges, x, "right").clip(1, len(shares)) - 1]
        if (y > 0).any():
            plot.draw(signal(x[y > 0], y[y > 0], "hd").fillx())
        return
    used = np.flatnonzero(shares)
    if not len(used):
        return
    # The outline runs from the bin before the first used one to the bin after the last.
    span = slice(max(0, used[0] - 1), used[-1] + 2)
    if series.kind == "dots":
        plot.draw(signal(centres[span], shares[span], "·").lines())
    else:
        plot.draw(signal(centres[span], shares[span], "braille").lines())
    if series.glyph:
        peak = [shares.argmax()]
        plot.draw(signal(centres[peak], shares[peak], series.glyph))
