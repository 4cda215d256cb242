"""The benchmarks: a list at the side or, where the terminal is narrow, a strip along the top."""

from collections.abc import Sequence

from rich.text import Text

from store.db.results import BenchmarkInfo
from tui.formatting.text import Palette, fit, plain
from tui.widgets.bars import Bar
from tui.widgets.lines import Lines


def fill_list(lines: Lines, benchmarks: Sequence[BenchmarkInfo], current: int, palette: Palette) -> None:
    def draw(index: int, is_top: bool) -> list[Text]:
        benchmark = benchmarks[index]
        count = f" {benchmark.results:,} "
        title = fit(f" {plain(benchmark.title)}", lines.size.width - 1 - len(count))
        line = Text.assemble((title, "bold" if index == lines.cursor else ""), (count, palette.muted))
        heading = Text.assemble((benchmark.source.title(), palette.muted))
        if is_top:
            return [heading, line]
        return [line] if benchmark.source == benchmarks[index - 1].source else [Text(), heading, line]

    lines.fill(len(benchmarks), draw, current)


def fill_strip(bar: Bar, benchmarks: Sequence[BenchmarkInfo], current: int, palette: Palette) -> None:
    items = [
        (
            Text.assemble(" ", (plain(each.title)[:40], "bold underline" if index == current else palette.muted), " "),
            f"show_benchmark({index})",
        )
        for index, each in enumerate(benchmarks)
    ]
    hint = Text.assemble(("[ ] b ", f"bold {palette.accent}"), (f"{current + 1}/{len(benchmarks)} ", palette.muted))
    bar.fill(items, [(hint, "app.pick_benchmark")], keep=current)
