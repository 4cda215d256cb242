"""Saves a figure as SVG, with its numbers as CSV."""

import io
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from store.errors import StoreError
from store.export.writers import Cell, as_csv
from store.files import write_whole
from tui.formatting.text import plain
from tui.plots.figure import Figure, Series

_COLOURS = {"base": "#b9c0cc", "muted": "#646c7a", "good": "#1a7a37", "bad": "#c62430"}
_RESULT_COLOURS = ("#0a5fc4", "#d97706", "#8040cc", "#1a7a37", "#c62430")
_MARKERS = {"●": "o", "◆": "D", "▲": "^", "■": "s", "▼": "v", "×": "x", "○": ".", "R": "*", "O": "P"}


def free_name(title: str) -> str:
    """A file name made from the title, numbered if its SVG or CSV file exists."""
    stem = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:80] or "plot"
    names = (Path(f"{stem}.svg" if copy == 1 else f"{stem}-{copy}.svg") for copy in range(1, 10_000))
    return str(next(name for name in names if not name.exists() and not name.with_suffix(".csv").exists()))


def save_figure(figure: Figure, name: str) -> tuple[Path, Path]:
    """Returns the paths of the SVG and CSV files. It never overwrites either."""
    picture = Path(os.path.expanduser(name.strip().removesuffix(".svg") + ".svg")).absolute()
    numbers = picture.with_suffix(".csv")
    for path in (picture, numbers):
        if path.exists():
            raise StoreError(f"{path} exists. Choose another name.")
    figure = replace(figure, series=[series for series in figure.series if not series.is_cursor])
    write_whole(picture, _svg(figure))
    header = ["series", "label", figure.x_label, "bin end", figure.y_label]
    write_whole(numbers, as_csv(header, [row for series in figure.series for row in _rows(series)]).encode())
    return picture, numbers


def _rows(series: Series) -> list[list[Cell]]:
    x, y = series.x.tolist(), series.y.tolist()
    if series.kind == "line":
        return []
    return [
        [
            series.name,
            series.labels[at] if series.labels else None,
            x[at],
            x[at + 1] if series.is_histogram else None,
            value,
        ]
        for at, value in enumerate([None] if series.kind == "rule" else y)
    ]


def _svg(figure: Figure) -> bytes:
    import matplotlib
    import matplotlib.figure

    style: Any = {
        "svg.fonttype": "none",
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        canvas = matplotlib.figure.Figure(figsize=(6.4, 4), layout="constrained")
        axes, named = canvas.subplots(), []
        for series in (series for series in figure.series if len(series.x)):
            tone, x, y = series.tone, series.x, series.y
            colour = _RESULT_COLOURS[tone % len(_RESULT_COLOURS)] if isinstance(tone, int) else _COLOURS[tone]
            line = ":" if series.kind in ("dots", "rule") else "-"
            artist: matplotlib.artist.Artist
            if series.is_histogram:
                artist = axes.stairs(
                    y,
                    x,
                    fill=series.kind == "bars",
                    color=colour,
                    linestyle=line,
                    linewidth=0.0 if series.kind == "bars" else 1.5,
                )
            elif series.kind == "rule":
                artist = axes.axvline(x[0], color=colour, linestyle=line)
            elif series.kind == "line":
                [artist] = axes.plot(x, y, color=colour)
            else:
                artist = axes.scatter(x, y, color=colour, marker=_MARKERS[series.glyph], rasterized=len(x) > 5000)
            if series.show_labels:
                for label, across, up in zip(series.labels, x, y, strict=True):
                    axes.annotate(plain(label), (across, up), (5, 4), textcoords="offset points", fontsize=7)
            if series.name:
                named.append((artist, plain(series.name)))
        axes.set(title=plain(figure.title), xlabel=plain(figure.x_label), ylabel=plain(figure.y_label))
        for axis, is_log, set_scale in (
            (axes.xaxis, figure.log_x, axes.set_xscale),
            (axes.yaxis, figure.log_y, axes.set_yscale),
        ):
            if is_log:
                set_scale("log")
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(matplotlib.ticker.LogFormatter())
        axes.legend(*zip(*named, strict=True), fontsize=8)
        canvas.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return content.getvalue()
