"""Opens the dashboard. The store is read while Textual is being imported."""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from store.errors import StoreError

if TYPE_CHECKING:
    from tui.session import Session


def open_dashboard(ascii_only: bool = False) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        sys.exit("error: The dashboard needs a terminal; over SSH, use ssh -t. `unlearn-tui --help` lists commands.")
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(_open_session)
        import textual.app  # noqa: F401

        from tui.app import Dashboard
    try:
        session = opening.result()
    except StoreError as problem:
        sys.exit(f"error: {problem}")
    dashboard = Dashboard(session, ascii_only or "utf" not in sys.stdout.encoding.lower())
    dashboard.run()
    sys.exit(dashboard.return_code)


def _open_session() -> "Session":
    from store.database import Store
    from tui.session import Session

    return Session(Store())
