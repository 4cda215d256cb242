"""Mistakes in what a user asked of the store, and failures that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 12


class StoreError(Exception):
    """The message names the cause and the remedy, and is shown without a traceback."""


def not_found(kind: str, name: str, known: Iterable[str]) -> StoreError:
    """An error for an unknown name, which suggests the nearest known ones."""
    by_lower = {each.lower(): each for each in known}
    holding = [each for each in by_lower if name and name.lower() in each]
    nearest = holding[:3] or get_close_matches(name.lower(), by_lower, cutoff=0.5)
    shown = ", ".join(by_lower[each] for each in nearest or list(by_lower)[:_MOST_LISTED])
    hint = f"Did you mean {shown}?" if nearest else f"Choose from: {shown or 'there are none'}."
    return StoreError(f"Unknown {kind} {name!r}. {hint}")
