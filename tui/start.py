"""Opens the dashboard. The store is read while Textual is being imported."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from store.errors import StoreError

_STARTING_SECONDS = 0.5


def open_dashboard(ascii_only: bool = False) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        sys.exit("error: The dashboard needs a terminal; over SSH, use ssh -t. `unlearn-tui --help` lists commands.")
    # The store's threads hand the interpreter back at every call, and would wait 5 ms each time to regain it.
    sys.setswitchinterval(0.0002)
    # Starting makes many objects and no garbage, so looking for some only costs time, now and later.
    gc.disable()
    with ThreadPoolExecutor(1) as pool:
        from store.database import Store
        from tui.session import Session

        opening = pool.submit(Session, Store())
        from tui.app import Dashboard
    try:
        dashboard = Dashboard(opening.result(), ascii_only or "utf" not in sys.stdout.encoding.lower())
    except StoreError as problem:
        sys.exit(f"error: {problem}")
    collecting = threading.Timer(_STARTING_SECONDS, _collect_again)
    collecting.daemon = True
    collecting.start()
    dashboard.run()
    sys.exit(dashboard.return_code)


def _collect_again() -> None:
    gc.freeze()
    gc.enable()
