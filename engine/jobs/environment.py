"""The environment of the shell that launched a job. It may hold secrets, so it stays out of the database.

It waits in a file that only its owner can read, until the job starts or ends.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from engine.digest import digest

# These differ between one person's shells, and no library reads them when it is imported.
_OF_THE_SHELL = re.compile(
    r"_.*|(OLD)?PWD|SHLVL|COLUMNS|LINES|(COLOR)?TERM.*|TMUX.*|STY|WINDOW(ID)?|(SSH|XDG_SESSION|VSCODE)_.*|PS\d"
)


def save_environment(path: Path) -> None:
    path.unlink(missing_ok=True)
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        json.dump(dict(os.environ), file)


def load_environment(path: Path) -> dict[str, str] | None:
    """None for a job of another user, or one that 0.1.0 queued."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def environment_stamp(environment: Mapping[str, str]) -> str:
    """A runner serves only jobs with the stamp that it started with, since libraries read variables on import."""
    return digest({name: value for name, value in environment.items() if not _OF_THE_SHELL.fullmatch(name)})


def enter_shell(environment: Mapping[str, str]) -> None:
    """Takes over the variables that the stamp leaves out."""
    for name in filter(_OF_THE_SHELL.fullmatch, list(os.environ)):
        del os.environ[name]
    os.environ.update({name: value for name, value in environment.items() if _OF_THE_SHELL.fullmatch(name)})
