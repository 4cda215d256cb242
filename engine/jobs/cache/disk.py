"""The cache on disk: a safetensors file for each group of members, with its checksum in its name."""

import logging
import re
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from filelock import Timeout
from safetensors.torch import load, save

from engine.ensemble.cache import KEPT, Cache, Entry
from engine.errors import InputError
from engine.jobs.cache.folder import CacheFolder
from engine.jobs.cache.kept_weights import load_kept, save_kept
from store.files import write_whole

_NAME = re.compile(r"(?P<kind>[\w-]+)\.(?P<first>\d+)-(?P<last>\d+)\.(?P<checksum>\w{8})\.safetensors")
_SPARE_BYTES = 8 << 20

log = logging.getLogger(__name__)


class DiskCache(Cache):
    """The cache that jobs share. A damaged file is removed when it is read, and made again."""

    def __init__(self, root: Path) -> None:
        self._folder = CacheFolder(root)

    def load(self, key: str, kind: str, members: Sequence[int]) -> dict[int, Entry]:
        if kind == KEPT:
            return load_kept(self._folder.kept(key), members)
        wanted, found = set(members), {}
        for path in sorted(self._folder.path(key).glob(f"{kind}.*.safetensors")):
            name = _NAME.fullmatch(path.name)
            if not name or wanted.isdisjoint(range(int(name["first"]), int(name["last"]) + 1)):
                continue
            content = path.read_bytes()
            if _checksum(content) != name["checksum"]:
                log.warning("%s is damaged, and will be made again", path)
                path.unlink()
                continue
            group = load(content)
            for at, member in enumerate(group.pop("members").tolist()):
                if member in wanted:
                    wanted.remove(member)
                    found[member] = {part: values[at] for part, values in group.items()}
        return found

    def members(self, key: str, kind: str) -> set[int]:
        names = (_NAME.fullmatch(path.name) for path in self._folder.path(key).glob(f"{kind}.*.safetensors"))
        return {member for name in names if name for member in range(int(name["first"]), int(name["last"]) + 1)}

    def save(self, key: str, kind: str, entries: dict[int, Entry]) -> None:
        if kind == KEPT:
            return save_kept(self._folder.kept(key), entries)
        members = sorted(entries)
        group = {part: torch.stack([entries[member][part] for member in members]) for part in entries[members[0]]}
        content = save(group | {"members": torch.tensor(members)})
        name = f"{kind}.{members[0]}-{members[-1]}.{_checksum(content)}.safetensors"
        write_whole(self._folder.path(key) / name, content)

    def drop(self, key: str) -> None:
        self._folder.remove(key)

    def kept_at(self, key: str) -> str:
        return str(self._folder.kept(key))

    @contextmanager
    def hold(self, key: str, about: str, waiting: Callable[[], None]) -> Iterator[None]:
        lock = self._folder.lock(key)
        while not lock.is_locked:
            with suppress(Timeout):
                lock.acquire(timeout=0.1, poll_interval=0.02)
                break
            waiting()
        try:
            write_whole(self._folder.path(key) / "about", about.strip().encode())
            yield
        finally:
            lock.release()

    def check_room(self, size: int) -> None:
        self._folder.root.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(self._folder.root).free
        if size and free < size + _SPARE_BYTES:
            raise InputError(
                f"Not enough disk space in {self._folder.root}: {(size + _SPARE_BYTES) / 1e6:,.0f} MB is needed and "
                f"{free / 1e6:,.0f} MB is free. Run `unlearn-tui cache prune`, or set UNLEARN_TUI_CACHE."
            )


def _checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"
