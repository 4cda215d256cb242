"""Small pieces of terminal text. Users' words reach the screen only through `plain`."""

import re
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

# Controls, line separators, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Palette:
    """The colours of text. The defaults suit any terminal; the dashboard takes its own from the theme."""

    accent: str = "cyan"
    good: str = "green"
    warning: str = "yellow"
    bad: str = "red"
    muted: str = "dim"


def plain(text: object) -> str:
    """One line in which an escape code shows as its spelling, such as \\x1b, and does nothing."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def plain_lines(text: str) -> str:
    return "\n".join(plain(line.rpartition("\r")[2]) for line in text.expandtabs().replace("\r\n", "\n").split("\n"))


def fit(text: str, width: int, right: bool = False) -> str:
    """Pads or cuts the text to exactly `width` cells."""
    gap = width - (len(text) if text.isascii() else cell_len(text))
    if gap < 0:
        return set_cell_size(text, width - 1) + "…" if width > 0 else ""
    return " " * gap + text if right else text + " " * gap


def bar(share: float, width: int) -> str:
    whole, half = divmod(round(2 * width * min(1, max(0, share))), 2)
    return "━" * whole + "╸" * half


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def file_size(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:.1f} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
