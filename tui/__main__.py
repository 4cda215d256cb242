"""The `unlearn-tui` program: the command line if there are arguments, and otherwise the dashboard."""

import sys
from pathlib import Path


def main() -> None:
    sys.path.sort(key=_hides_our_packages)
    if sys.argv[1:]:
        from tui.cli import run_command_line

        run_command_line()
    else:
        from tui.start import open_dashboard

        open_dashboard()


def _hides_our_packages(entry: str) -> bool:
    """A researcher's PYTHONPATH may name a folder with an engine.py of their own. Such folders go last."""
    folder = Path(entry).resolve()
    has_namesake = any((folder / name).exists() for name in ("engine.py", "engine", "store.py", "store"))
    return has_namesake and folder != Path(__file__).resolve().parents[1]


if __name__ == "__main__":
    main()
