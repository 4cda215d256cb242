"""A job's log. A process of its own writes it, so the last words of a runner that crashes are kept."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine.jobs.runner.secrets import Secrets

MOST_BYTES = 4 << 20
_KEPT_BYTES = 1 << 20
"""Of each end, when the middle is cut."""
_CUT = b"\n[The middle of this log was cut, to keep it under 4 MB.]\n"
_SECONDS_TO_FINISH = 1.0


@contextmanager
def output_to(path: Path) -> Iterator[None]:
    """Redirects the descriptors, and so also what libraries and child processes print."""
    writer = subprocess.Popen([sys.executable, "-P", "-m", __name__, str(path)], stdin=subprocess.PIPE)
    assert writer.stdin is not None
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        for descriptor in saved:
            os.dup2(writer.stdin.fileno(), descriptor)
        yield
    finally:
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)
        writer.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # A process that outlives the job may still hold the pipe.
            writer.wait(_SECONDS_TO_FINISH)


def _copy_input(path: Path) -> None:
    secrets, waiting = Secrets(), b""
    while chunk := os.read(0, 1 << 16):
        content = secrets.hide(waiting + chunk)
        end = len(content) - secrets.unfinished(content)
        _append(path, content[:end])
        waiting = content[end:]
    _append(path, waiting)


def _append(path: Path, content: bytes) -> None:
    # On a full disk the job must still be able to print, and then fails where it saves.
    with suppress(OSError), path.open("a+b") as file:
        if file.tell() + len(content) > MOST_BYTES:
            file.seek(-_KEPT_BYTES, os.SEEK_END)
            content = _CUT + file.read() + content
            file.truncate(_KEPT_BYTES)
        file.write(content)


if __name__ == "__main__":
    _copy_input(Path(sys.argv[1]))
