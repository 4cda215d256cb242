"""Finds the header among a grid's first rows. It may have several levels, as those of pandas and of papers do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from store.importing.readers.table import repeated
from store.importing.vocabulary import names
from store.importing.vocabulary.cells import is_figure, is_no_value
from store.importing.vocabulary.metrics import UNIT, names_a_metric, sounds_measured

Cells = Sequence[str | None]


@dataclass
class Header:
    """The rows from `start` to before `end`, and the name that they give to each column."""

    start: int
    end: int
    levels: list[Cells]
    """Those rows as they were written."""
    names: list[str]
    title: str | None = None
    """The lone cell above them."""
    stacked: dict[int, str] = field(default_factory=dict)
    """Where one level names data sets or methods, each column's label on that level, which its name then lacks."""
    stacked_name: str = ""


def is_familiar(name: str) -> bool:
    return names.is_column(name, "method", "run", "metric") or names_a_metric(name)


def find_header(head: Sequence[Cells], widths: list[int], is_printed: bool) -> Header:
    if not head:
        return Header(0, 0, [], [])
    start = next((at for at, row in enumerate(head) if _count(row) > 1), 0) if is_printed else _first_row(head)
    end = start + 1
    while end < len(head) - 1 and widths[end] > 1 and _is_another_level(head[start:end], head[end]):
        end += 1
    written = list(head[start:end])
    levels = [list(written[0]), *([_as_part(cell) for cell in level] for level in written[1:])]
    if repeated(filter(None, _joined(levels))):
        _fill_merged(levels)

    index_names: list[str] = []
    if end < len(head) - 1 and widths[end] > 1:
        index_names = _index_names(levels, head[end])
    if index_names:
        end += 1
    header = Header(start, end, written, [])
    if start and _count(head[start - 1]) == 1:
        header.title = head[start - 1][0]
    _stack_a_level(header, levels, len(index_names))
    header.names = [*index_names, *_joined(levels)[len(index_names) :]]
    return header


def _count(row: Cells) -> int:
    return sum(cell is not None for cell in row)


def _joined(levels: Sequence[Cells]) -> list[str]:
    return [" ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*levels, strict=True)]


def _first_row(head: Sequence[Cells]) -> int:
    """Titles and notes above the header fill few cells."""
    widest = max(map(_count, head))
    wide = [at for at, row in enumerate(head) if _count(row) >= max(2, widest / 2)]
    for at in wide:
        cells = list(filter(None, head[at]))
        is_known = any(map(is_familiar, cells)) and not any(map(is_figure, cells))
        if is_known or (len(cells) >= widest - 1 and (len(cells) > 2 or head[at][0] is None)):
            # Merged cells leave an upper level with few names, under which the next one repeats itself.
            has_upper_level = at and repeated(cells) and _count(head[at - 1][1:]) > 1
            return at - 1 if has_upper_level else at
    return wide[0] if wide else 0


def _is_another_level(above: Sequence[Cells], row: Cells) -> bool:
    cells = [cell for cell in row[1:] if cell]
    if not cells or any(map(is_figure, cells)) or _index_names(above, row):
        return False
    if row[0] is None or (row[0] == above[0][0] and not any(map(is_no_value, cells))):
        return True
    needs_more = above[0][0] is None or repeated(filter(None, _joined(above))) or repeated(cells)
    return bool(needs_more) and not any(map(is_no_value, cells)) and not names.is_method(row[0])


def _as_part(cell: str | None) -> str | None:
    """What a cell of a lower level adds to its column's name: a dash nothing, and a unit its brackets."""
    if cell is None or is_no_value(cell):
        return None
    return f"({cell})" if re.fullmatch(UNIT, cell) else cell


def _fill_merged(levels: list[list[str | None]]) -> None:
    """A spreadsheet writes a merged cell's text in its first column alone."""
    for upper, lower in pairwise(levels):
        for at in range(2, len(upper)):
            if upper[at] is None and lower[at] and lower[at - 1]:
                upper[at] = upper[at - 1]


def _index_names(levels: Sequence[Cells], row: Cells) -> list[str]:
    """pandas writes the names of its index on a row of their own, under cells that are empty or name the levels."""
    leading = [cell for cell in row[: _count(row)] if cell]
    if len(leading) < _count(row) or not 0 < len(leading) < len(row) or any(map(is_figure, leading)):
        return []
    above = [cell for level in levels for cell in level[: len(leading)] if cell]
    are_level_names = len(levels) > 1 and len(set(above)) == len(above) == len(levels)
    is_index = any(names.is_column(cell, "method", "group", "model") for cell in leading)
    has_room = not above or are_level_names or (is_index and not any(names.is_column(c, "method") for c in above))
    return leading if has_room and (is_index or are_level_names or len(leading) > 1) else []


def _stack_a_level(header: Header, levels: list[list[str | None]], index_width: int) -> None:
    """Takes out the level, if there is one, whose labels each stand over the same metrics."""
    for number, level in enumerate(levels if len(levels) > 1 else []):
        others = _joined(levels[:number] + levels[number + 1 :])
        labels = {
            at: label
            for at, label in enumerate(level)
            if at >= max(index_width, 1) and label and others[at] not in ("", label)
        }
        headings = [others[at] for at in labels]
        if len(set(labels.values())) < 2 or not repeated(headings) or any(map(_describes_a_metric, labels.values())):
            continue
        if number == 0 or any(map(sounds_measured, headings)):
            level_name = next(filter(None, level[:index_width]), None)
            are_methods = any(map(names.is_method, labels.values()))
            header.stacked, header.stacked_name = labels, level_name or ("method" if are_methods else "block")
            for at in labels:
                level[at] = None
            return


def _describes_a_metric(label: str) -> bool:
    """`Forget set` over `Acc` is part of a metric's name, and `Forget 10%` is a setting."""
    if names.is_method(label) and not names.has_word(label, "split"):
        return False
    is_part = any(names.has_word(label, kind) for kind in ("split", "mean", "deviation", "statistic"))
    return sounds_measured(label) or (is_part and not re.search(r"\d", label))
