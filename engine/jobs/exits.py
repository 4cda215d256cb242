"""How a process ended."""

import signal
from pathlib import Path


def how_it_ended(code: int) -> str:
    """`code` is its exit status, or minus the signal that killed it."""
    if code >= 0:
        return f"ended with status {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    if -code == signal.SIGKILL:
        return f"was killed by {name}, which the system also sends when memory runs out"
    return f"was killed by {name} ({signal.strsignal(-code)})"


def record_exit(home: Path, slot: str, pid: int, code: int) -> None:
    """Only a runner's parent learns its exit code, but any process may be the first to find its job abandoned."""
    _exit_file(home, slot).write_text(f"{pid} {code}")


def recorded_exit(home: Path, slot: str, pid: int | None) -> int | None:
    try:
        recorded, code = map(int, _exit_file(home, slot).read_text().split())
    except (OSError, ValueError):
        return None
    return code if recorded == pid else None


def _exit_file(home: Path, slot: str) -> Path:
    return home / "runners" / f"{slot}.exit"
