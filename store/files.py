"""Where the store lives, and how files are written to it."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from platformdirs import user_data_path

PARTIAL_SUFFIX = ".partial"


def default_home() -> Path:
    return Path(os.environ.get("UNLEARN_TUI_HOME") or user_data_path("unlearn-tui")).expanduser().resolve()


def cache_folder(home: Path) -> Path:
    return Path(os.environ.get("UNLEARN_TUI_CACHE") or home / "cache").expanduser().resolve()


def identity(path: Path) -> tuple[int, ...]:
    """Changes when the file is written to or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_object(path: Path) -> dict[str, Any] | None:
    """The JSON object in a file. None if the file is missing or unreadable, or holds anything else."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def write_whole(path: Path, content: bytes, durable: bool = False) -> None:
    with writing_whole(path, durable) as file:
        file.write(content)


@contextmanager
def writing_whole(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Readers see the old file or the new one, never a part. A durable one also survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
