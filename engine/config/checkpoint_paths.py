"""Finds the checkpoints that a file, a folder or a glob stands for, without opening any."""

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path

from engine.errors import InputError

SUFFIXES = (".pt", ".pth", ".safetensors", ".bin", ".ckpt", ".pth.tar", ".pt.tar")
MOST_CHECKPOINTS = 1000


def is_weights_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def is_glob(text: str) -> bool:
    return bool(re.search(r"[*?[]", text)) and not os.path.exists(os.path.expanduser(text))  # noqa: PTH110


def from_any_folder(text: str) -> str:
    """The path or glob, made absolute."""
    expanded = os.path.expanduser(text.strip())
    if is_glob(expanded):
        return str(Path(glob.escape(str(Path.cwd())), expanded))
    return os.path.realpath(expanded)


def find_checkpoints(text: str, is_model_folder: Callable[[Path], bool] = lambda folder: False) -> list[str]:
    """In order of name. A folder stands for the checkpoints directly in it, unless it is one model itself."""

    def inside(path: Path) -> list[Path]:
        if not path.is_dir() or is_model_folder(path):
            return [path]
        visible = (each for each in path.iterdir() if not each.name.startswith("."))
        return [each for each in visible if is_weights_file(each) or (each.is_dir() and is_model_folder(each))]

    if is_glob(text):
        matches = [Path(each) for each in glob.glob(text, recursive=True)]  # noqa: PTH207
        # A glob such as runs/* also matches logs.
        matches = [each for each in matches if each.is_dir() or is_weights_file(each)] or matches
        if not matches:
            raise InputError(f"No file matches {text[:300]}.")
    elif os.path.exists(text):  # noqa: PTH110, since Path raises on a long name.
        matches = [Path(text)]
    else:
        raise InputError(f"There is no file or folder {text[:300]}.")
    found = sorted({str(each) for match in matches for each in inside(match)}, key=_numbers_in_order)
    if not found:
        raise InputError(
            f"{text} holds no checkpoint ({', '.join(SUFFIXES[:5])}). "
            "For those in its subfolders, give a glob in quotes, such as 'runs/*/best.pt'."
        )
    if len(found) > MOST_CHECKPOINTS:
        raise InputError(f"{text} holds {len(found):,} checkpoints, over the limit of {MOST_CHECKPOINTS:,}.")
    return found


def _numbers_in_order(path: str) -> list[str]:
    """So that seed_2 comes before seed_10."""
    return [*(part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path)), path]
