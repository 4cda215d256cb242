"""A user's language models: Hugging Face folders or names, peft adapters, and state dicts."""

import json
import os
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from engine.digest import digest
from engine.ensemble.architecture import check_fits, tensors_in
from engine.ensemble.cache import Cache
from engine.ensemble.checkpoint_files import read_checkpoint, read_saved, weights_digest
from engine.ensemble.models import Weights
from engine.errors import InputError
from engine.family.checkpoints import Checkpoint, Checkpoints
from engine.language.hub import HubNetwork, explained, latest_commit
from engine.language.libraries import library
from engine.language.rules import ADAPTER_CONFIG, RULES, is_hub_name

_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")


class CheckpointReader:
    """Finds out what each path holds. `model` and `original` are the request's, and may be an adapter's base."""

    def __init__(self, model: str, original: str, revisions: Mapping[str, str], cache: Cache) -> None:
        self._known = [name for name in (original, model) if name]
        self._revisions, self._cache = revisions, cache

    def identify(self, words: str) -> Checkpoints:
        """In order of content, so that the files' names change nothing."""
        found = Checkpoints.distinct([self._checkpoint(path) for path in RULES.checkpoints(words)])
        return Checkpoints(tuple(sorted(found.members, key=lambda each: each.digest)), found.notes)

    def whole_model(self, path: str) -> str:
        """The model itself, or the one under its adapters."""
        seen = [path]
        while _is_adapter(seen[-1]):
            if (base := self._base_of(seen[-1])) in seen:
                raise InputError(f"The adapter {path} names itself as its base. Correct its {ADAPTER_CONFIG}.")
            seen.append(base)
        return seen[-1]

    def weights(self, path: str, network: HubNetwork) -> Weights:
        if os.path.isfile(path):  # noqa: PTH113
            weights = read_checkpoint(Path(path), network.template)
        elif _is_adapter(path):
            weights = _merged(path, network.template, self.weights(self._base_of(path), network))
        else:
            weights = network.weights_of(path)
        first_names: dict[int, str] = {}
        for name, each in network.template.state_dict(keep_vars=True).items():
            first = first_names.setdefault(id(each), name)
            if first != name and not torch.equal(weights[name], weights[first]):
                raise InputError(f"In {path}, {name} differs from {first}, but the original model ties the two.")
        return weights

    def skeleton(self, path: str) -> Any:
        """The model's modules and shapes, without weights."""
        name, transformers = self.whole_model(path), library("transformers")
        with explained(name, "model"):
            config = transformers.AutoConfig.from_pretrained(
                name, revision=self._revisions.get(name), trust_remote_code=False
            )
            with torch.device("meta"):
                return transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)

    def check_fit(self, path: str, like: Any) -> None:
        """Against a skeleton. No model is built in memory."""
        if os.path.isfile(path):  # noqa: PTH113
            read_checkpoint(Path(path), like)
            return
        check_fits(like.state_dict(), self.skeleton(path).state_dict(), path)
        if _is_adapter(path):
            _check_adapter(path, like)

    def _checkpoint(self, path: str) -> Checkpoint:
        if is_hub_name(path):
            return Checkpoint(path, digest(path, self._revisions.get(path) or latest_commit(path)))
        own = Checkpoint.at(path, lambda place: weights_digest(_tensors(place)), self._cache, "language")
        if not _is_adapter(path):
            return own
        self.whole_model(path)
        config = _adapter_config(path)
        scaling = [config.get(key) for key in ("lora_alpha", "alpha_pattern", "use_rslora")]
        return Checkpoint(path, digest(own.digest, scaling, self._checkpoint(self._base_of(path)).digest), own.stamp)

    def _base_of(self, adapter: str) -> str:
        """The model that it names. That name is often a path from another folder, or on another machine."""
        named = str(_adapter_config(adapter).get("base_model_name_or_path") or "")
        others = [name for name in self._known if name != adapter]
        if named in others:
            return named
        for folder in Path(adapter).parents if named else ():
            if (folder / named / "config.json").is_file():
                return str((folder / named).resolve())
        for name in others:
            if not named or Path(name).name == Path(named).name:
                return name
        if not is_hub_name(named):
            raise InputError(
                f"The adapter {adapter} was trained on {named or 'a model that it does not name'}, which is not here. "
                f"Correct base_model_name_or_path in its {ADAPTER_CONFIG}."
            )
        return named


def _is_adapter(path: str) -> bool:
    return Path(path).is_absolute() and Path(path, ADAPTER_CONFIG).is_file()


def _adapter_config(path: str) -> dict[str, Any]:
    try:
        config = json.loads(Path(path, ADAPTER_CONFIG).read_bytes())
    except (ValueError, RecursionError):
        config = None
    if not isinstance(config, dict) or "peft_type" not in config:
        raise InputError(f"{Path(path, ADAPTER_CONFIG)} is damaged. Save the adapter again with save_pretrained.")
    return config


def _tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """One at a time where the format allows, so that a large model is never whole in memory."""
    patterns = _ADAPTER_FILES if _is_adapter(str(path)) else _WEIGHT_FILES
    files = [path] if path.is_file() else sorted(path.glob(patterns[0])) or sorted(path.glob(patterns[1]))
    if not files:
        raise InputError(f"{path} has no weights ({' or '.join(patterns)}). Save the model with save_pretrained.")
    for file in files:
        if file.suffix == ".safetensors":
            with explained(str(file), "model"), safe_open(file, "pt") as opened:
                yield from ((name, opened.get_tensor(name)) for name in opened.keys())  # noqa: SIM118
        else:
            yield from tensors_in(read_saved(file))


def _check_adapter(path: str, like: Any) -> None:
    """peft only warns of weights that an adapter lacks, and would leave them random."""
    peft = library("peft")
    with explained(path, "adapter"):
        config = peft.PeftConfig.from_pretrained(path)
        if config.is_prompt_learning:
            raise InputError(f"The adapter {path} learns a prompt, so it cannot be merged into the model's weights.")
        config.base_model_name_or_path = None  # Or else peft warns that the base has moved.
        with torch.device("meta"):
            wrapped = peft.get_peft_model(deepcopy(like), config)
    expected = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    check_fits(expected, {name: each for name, each in _tensors(Path(path)) if name in expected}, path)


def _merged(path: str, template: Any, base: Weights) -> Weights:
    _check_adapter(path, template)
    model = deepcopy(template)
    model.load_state_dict(base, assign=True)
    with explained(path, "adapter"):
        wrapped = library("peft").PeftModel.from_pretrained(model, path, torch_device="cpu")
        return dict(wrapped.merge_and_unload().state_dict())
