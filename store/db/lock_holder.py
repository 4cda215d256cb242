"""Who holds the store's lock. Linux knows the holders on this machine; others are known by the note that they leave."""

import json
import os
import re
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from store.files import read_object

_NOTE_BYTES = 512


@dataclass(frozen=True)
class Holder:
    """A process that holds the store's lock."""

    pid: int
    command: str
    host: str

    @classmethod
    def this_process(cls) -> "Holder":
        return cls(os.getpid(), command_name(sys.orig_argv), socket.gethostname())

    def __str__(self) -> str:
        who = re.sub(r"[^ -~]", "?", f"pid {self.pid} ({self.command}) on {self.host}")
        if self.host == socket.gethostname() and _is_suspended(self.pid):
            return f"{who}, which is suspended. Resume it with `kill -CONT {self.pid}`, or end it."
        return f"{who}."


def leave_note(lock: Path) -> None:
    """Written in place, which is far quicker than replacing a file."""
    note = json.dumps(asdict(Holder.this_process())).encode().ljust(_NOTE_BYTES)
    with suppress(OSError), os.fdopen(os.open(_note(lock), os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(note)


def find_holder(lock: Path) -> Holder | None:
    with suppress(OSError):
        status = lock.stat()
        file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
        if found := re.search(rf"^\d+: FLOCK +\w+ +\w+ +(\d+) {file} ", Path("/proc/locks").read_text(), re.M):
            words = Path(f"/proc/{found[1]}/cmdline").read_text(errors="replace").split("\0")
            return Holder(int(found[1]), command_name(words), socket.gethostname())
    match read_object(_note(lock)):
        case {"pid": int(pid), "command": str(command), "host": str(host)}:
            return Holder(pid, command, host)
    return None


def command_name(words: Sequence[str]) -> str:
    """The program, its script or module, and our own subcommand. Other arguments may hold secrets."""
    name, *rest = [Path(word).name for word in words if word not in ("-P", "-u", "-m")] or [""]
    if name.startswith("python") and rest and re.fullmatch(r"\w[\w.-]*", rest[0]):
        name, *rest = rest
    if name not in ("tui", "unlearn-tui"):
        return name.partition(" ")[0][:60]
    return f"unlearn-tui {rest[0]}" if rest and rest[0].isalpha() else "unlearn-tui"


def _note(lock: Path) -> Path:
    return lock.with_suffix(".holder")


def _is_suspended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] in (b"T", b"t")
    except OSError:
        return False
