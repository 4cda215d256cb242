"""Fetches a file once, into the cache's folder."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from engine.config.request import MIRROR
from engine.ensemble.cache import Cache
from engine.errors import InputError

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    """A file to fetch, with its address and checksum."""

    name: str
    """Its path among the downloads, and on a mirror."""
    url: str
    checksum: str | None = None
    size: int = 0
    instead: str = "--data PATH"
    """How a user names a copy of their own."""


def _ignore(phase: str, share: float) -> None:
    """Unlike a lambda, it can be sent to another process."""


@dataclass(frozen=True)
class Downloader:
    """Fetches files into `folder`. It also holds the cache for what is decoded from them, and reports progress."""

    folder: Path
    cache: Cache = field(default_factory=Cache)
    report: Callable[[str, float], None] = _ignore

    def has(self, download: Download) -> bool:
        return (self.folder / download.name).is_file()

    def fetch(self, download: Download, shows_progress: bool = True) -> Path:
        """A file gets its name only once it is whole and its checksum is right."""
        path = self.folder / download.name
        if self.has(download):
            return path
        import pooch  # type: ignore[import-untyped]

        url = f"{os.environ[MIRROR].rstrip('/')}/{download.name}" if os.environ.get(MIRROR) else download.url
        path.parent.mkdir(parents=True, exist_ok=True)
        self.cache.check_room(download.size)
        bar = _Bar(lambda share: self.report(f"downloading {path.name}", share)) if shows_progress else False
        client = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 18, timeout=_TIMEOUT_SECONDS)
        pooch.get_logger().setLevel("WARNING")
        remedy = f"Try again, or get the data another way and give {download.instead}."
        shown = re.sub(r"(?<=://)[^/]*@", "", url)  # Without a mirror's password.
        try:
            pooch.retrieve(url, download.checksum, path.name, path.parent, downloader=client)
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
            raise InputError(f"Cannot download {shown} ({cause}). {remedy}") from None
        except ValueError:
            raise InputError(f"{shown} came with the wrong checksum, and was discarded. {remedy}") from None
        return path


class NotDownloaded(Exception):
    """An `OfflineDownloader` was asked for a file that is not here."""


class OfflineDownloader(Downloader):
    """Gives only the files that are already here."""

    def fetch(self, download: Download, shows_progress: bool = True) -> Path:
        if not self.has(download):
            raise NotDownloaded
        return super().fetch(download)


@dataclass
class _Bar:
    """The part of tqdm that pooch uses."""

    report: Callable[[float], None]
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done += size
        self.report(min(1, self.done / self.total) if self.total else 0)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
