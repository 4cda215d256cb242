"""Opens the dashboard. The store is read while Textual is being imported."""

import gc
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from math import inf
from typing import TYPE_CHECKING

from store.errors import StoreError

if TYPE_CHECKING:
    from tui.app import Dashboard

_STARTING_SECONDS = 0.5


def open_dashboard(ascii_only: bool = False) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        sys.exit("error: The dashboard needs a terminal; over SSH, use ssh -t. `unlearn-tui --help` lists commands.")
    # The store's threads hand the interpreter back at every call, and would wait 5 ms each time to regain it.
    sys.setswitchinterval(0.0002)
    # Starting makes many objects and no garbage, so looking for some only costs time, now and later.
    gc.disable()
    try:
        dashboard = _opened(ascii_only or "utf" not in sys.stdout.encoding.lower())
    except StoreError as problem:
        sys.exit(f"error: {problem}")
    collecting = threading.Timer(_STARTING_SECONDS, _collect_again)
    collecting.daemon = True
    collecting.start()
    # Quitting drops the workers that have not begun, Textual's own among them.
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
    dashboard.run()
    sys.exit(dashboard.return_code)


def _opened(ascii_only: bool) -> "Dashboard":
    """If another process holds the store, says so until it is free, and exits if the user quits."""
    from store.db.database import Store
    from tui.state.session import Session

    store = Store()
    store.lock.longest_wait, store.lock.on_waiting = inf, lambda waiting: None
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(Session, store)
        try:
            from tui.app import Dashboard

            while not (wait([opening], 0.05).done or store.lock.waiting):
                pass
            if not opening.done():
                from tui.shell.waiting_screen import WaitingApp

                gc.enable()
                if not WaitingApp(store.lock, opening.done).run():
                    sys.exit()
        except BaseException:
            store.lock.give_up()
            raise
    return Dashboard(opening.result(), ascii_only)


def _collect_again() -> None:
    gc.freeze()
    gc.enable()
