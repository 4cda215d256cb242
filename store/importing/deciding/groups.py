"""Names each row's group, with one spelling for a group whatever its case, Unicode form or order of words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import polars as pl

_HAS_AN_ORDER = re.compile(r"[→←<>]|\b(to|from|then|vs)\b")


def group_key(name: str) -> tuple[str, ...]:
    """Alike for two spellings of one group. A number stays with the word before it, so `a 1 b 2` is not `a 2 b 1`."""
    text = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    text = re.sub(r"(?<=[^\W\d_])(?:[-_=:]| +|: )(?=\d)", "", text)
    words = re.split(r"(?:[,\s_/]+)(?=[^\d,\s_/])|, ", text)
    return tuple(words if _HAS_AN_ORDER.search(text.replace("_", " ")) else sorted(words))


def group_names(title: str, columns: dict[str, pl.Series], is_ours: bool) -> pl.Expr:
    """A number says little alone, so it follows its column's name."""
    parts = [pl.lit(title or None, pl.String)]
    for name, cells in columns.items():
        distinct = cells.drop_nulls().unique(maintain_order=True)
        if name != "group" and distinct.str.contains(r"^[-\d.,e%]+$|^(true|false)$").any():
            cells = f"{name} " + cells
        elif not is_ours:
            first: dict[tuple[str, ...], str] = {}
            cells = cells.replace({text: first.setdefault(group_key(text), text) for text in distinct})
        parts.append(pl.lit(cells))
    return pl.concat_str(parts, separator=", ", ignore_nulls=True)


class GroupSpellings:
    """The groups of one benchmark, each under the first spelling that it had."""

    def __init__(self, stored: Iterable[str]) -> None:
        self._names = set(stored)
        self._by_key = {group_key(name): name for name in sorted(self._names, reverse=True)}

    def respelled(self, groups: pl.Series) -> pl.Series:
        """Groups that one table keeps apart, such as `cat, dog` and `dog, cat` from two columns, stay apart."""
        keys = {name: group_key(name) for name in groups.unique(maintain_order=True)}
        counts = Counter(keys.values())
        changed = {}
        for name, key in keys.items():
            if counts[key] == 1 and name not in self._names and self._by_key.setdefault(key, name) != name:
                changed[name] = self._by_key[key]
            else:
                self._names.add(name)
        return groups.replace(changed) if changed else groups
