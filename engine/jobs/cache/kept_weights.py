"""Unlearned models that the user asked to keep: an ordinary state dict for each, as a safetensors file."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from engine.ensemble.cache import WEIGHTS_PREFIX, Entry
from store.files import write_whole


def save_kept(folder: Path, entries: dict[int, Entry]) -> None:
    for member, entry in entries.items():
        weights = {name.removeprefix(WEIGHTS_PREFIX): entry[name] for name in entry if name.startswith(WEIGHTS_PREFIX)}
        cost = {name: entry[name].item() for name in entry if not name.startswith(WEIGHTS_PREFIX)}
        write_whole(_path(folder, member), save(weights, {"cost": json.dumps(cost)}), durable=True)


def load_kept(folder: Path, members: Sequence[int]) -> dict[int, Entry]:
    """Without those that are missing, damaged or saved over."""
    entries = {}
    for member in members:
        with suppress(OSError, SafetensorError, KeyError), safe_open(_path(folder, member), "pt") as file:
            cost = {name: torch.tensor(value) for name, value in json.loads((file.metadata() or {})["cost"]).items()}
            entries[member] = {WEIGHTS_PREFIX + name: file.get_tensor(name) for name in file.keys()} | cost  # noqa: SIM118
    return entries


def _path(folder: Path, member: int) -> Path:
    return folder / f"model_{member}.safetensors"
