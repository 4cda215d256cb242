"""A benchmark in one file, with its metrics, results and margins, to hand to a colleague."""

import hashlib
import json
import re
import zlib
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, is_zipfile

from store.db.database import Store
from store.db.margins import check_margins, margins_name, margins_path
from store.db.results import ROLES, SOURCES, BenchmarkInfo, Result
from store.errors import StoreError
from store.files import write_whole, writing_whole
from store.metrics import KNOWN, Metric
from store.ranking.board import load_board

SUFFIX = ".unlearn"
VERSION = 1
_MANIFEST = "benchmark.json"
_MOST_MANIFEST_BYTES = 512 << 20
_MOST_MARGINS_BYTES = 4 << 30


@dataclass(frozen=True)
class Bundle:
    """The content of a `.unlearn` file, apart from the margin files that its results name."""

    __pydantic_config__ = {"allow_inf_nan": False}

    benchmark: BenchmarkInfo
    metrics: list[Metric]
    results: list[Result]

    @cached_property
    def digest(self) -> str:
        """A hash of the results, by which an import knows the bundle under any file name."""
        return hashlib.sha256(json.dumps(list(map(vars, self.results)), sort_keys=True).encode()).hexdigest()[:24]

    @property
    def margins(self) -> list[str]:
        named = (result.details.get(key) for result in self.results for key in ("margins", "oracle_margins"))
        return list(dict.fromkeys(map(str, filter(None, named))))


def default_name(benchmark: str) -> str:
    return re.sub(r"[^\w.-]+", "-", benchmark).strip("-.") or "results"


def write_bundle(store: Store, name: str, path: Path) -> Bundle:
    board = load_board(store, name)
    benchmark = board.benchmark
    bundle = Bundle(benchmark, [*board.metrics.values(), *board.group_metrics.values()], board.all_results())
    manifest = {"version": VERSION, "benchmark": asdict(benchmark), "metrics": list(map(asdict, bundle.metrics))}
    manifest["results"] = list(map(vars, bundle.results))
    check_margins(store, bundle.results)
    with writing_whole(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
        for margins in bundle.margins:
            archive.write(margins_path(store, margins), _member(margins), ZIP_STORED)
    return bundle


def is_bundle(path: Path) -> bool:
    if path.suffix.lower() == SUFFIX:
        return True
    try:
        with ZipFile(path) as archive:
            return _MANIFEST in archive.namelist()
    except (BadZipFile, NotImplementedError, OSError):
        return False


def read_bundle(path: Path) -> Bundle:
    from pydantic import TypeAdapter, ValidationError

    try:
        manifest = json.loads(_read_member(path, _MANIFEST, _MOST_MANIFEST_BYTES), parse_constant=_refuse)
        if manifest["version"] != VERSION:
            raise StoreError(f"It has format {manifest['version']}, and this unlearn-tui reads {VERSION}. Upgrade.")
        _add_companions(manifest.get("metrics"))
        bundle = TypeAdapter(Bundle).validate_python(manifest)
    except ValidationError as error:
        first = error.errors()[0]
        raise StoreError(f"It is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise StoreError(f"Its {_MANIFEST} is damaged: {error!r}.") from None
    keys = {metric.key for metric in bundle.metrics if metric.only_group is None}
    for result in bundle.results:
        if result.source not in SOURCES or result.role not in ROLES or not keys.issuperset(result.metrics):
            raise StoreError(f"It is damaged: result {result.id!r} has an unknown source, role or metric.")
    if bundle.benchmark.source not in SOURCES or not keys or not bundle.results:
        raise StoreError("It is damaged: its benchmark lacks a known source, metrics or results.")
    if len({result.id for result in bundle.results}) < len(bundle.results):
        raise StoreError("It is damaged: two results have one id.")
    return replace(bundle, benchmark=replace(bundle.benchmark, results=len(bundle.results)))


def unpack_margins(store: Store, path: Path, bundle: Bundle) -> None:
    """A margins file is named after its content, which shows any damage."""
    store.check_writable()
    for name in bundle.margins:
        content = _read_member(path, _member(name), _MOST_MARGINS_BYTES)
        if margins_name(content) != name:
            raise StoreError(f"It is damaged: {_member(name)} is not what was exported.")
        write_whole(margins_path(store, name), content, durable=True)


def _add_companions(metrics: object) -> None:
    """Release 0.1.0 wrote none, so its metrics get those of the known metrics with their keys."""
    if not isinstance(metrics, list):
        return
    for metric in metrics:
        match metric:
            case {"key": str(key)} if key in KNOWN:
                metric.setdefault("companion", KNOWN[key].companion)


def _member(margins: str) -> str:
    return f"margins/{margins}.safetensors"


def _read_member(path: Path, name: str, most_bytes: int) -> bytes:
    if not is_zipfile(path):
        raise StoreError("It is cut short, or not a file that `unlearn-tui export` wrote.")
    try:
        with ZipFile(path) as archive:
            if (size := archive.getinfo(name).file_size) > most_bytes:
                raise StoreError(f"Its {name} has {size >> 20:,} MB, over the limit of {most_bytes >> 20:,} MB.")
            with archive.open(name) as member:
                return member.read(size)
    except KeyError:
        raise StoreError(f"It is damaged: {name} is missing.") from None
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise StoreError(f"It is damaged: {error}.") from None


def _refuse(constant: str) -> Any:
    raise ValueError(constant)
