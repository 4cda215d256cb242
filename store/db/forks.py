"""Using the store inside a user's process, which may fork at any time, as a DataLoader does."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from store.db.database import Store

# With many processes taking turns, a wait of a few seconds is no news.
_SILENT_SECONDS = 15.0

_in_use = threading.RLock()
os.register_at_fork(before=_in_use.acquire, after_in_parent=_in_use.release, after_in_child=_in_use.release)


@contextmanager
def store_between_forks() -> Iterator[Store]:
    """Another thread's fork waits until DuckDB has shut down again, or the child would inherit locks that are held."""
    with _in_use:
        store = Store()
        store.lock.silent_wait = _SILENT_SECONDS
        try:
            yield store
        finally:
            store.close()
