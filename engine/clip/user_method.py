"""Gives a user's method an open_clip model, its tokenizer and loaders, and takes back what it returns."""

from copy import deepcopy
from dataclasses import is_dataclass
from functools import partial
from typing import Any

from torch import nn

from engine.clip.options import METHOD_FORMS
from engine.clip.run import ClipRun
from engine.clip.towers import ReturnedClip
from engine.config.options import Value
from engine.config.request import Request
from engine.errors import InputError
from engine.user_code.datasets import Loader, UserSplit
from engine.user_code.importer import SnapshotImporter
from engine.user_code.method import Given, UserFunction
from engine.user_code.returned_model import stacked_state, weights_or_model


class ClipUserMethod:
    """It is called like a built-in method."""

    def __init__(self, request: Request, importer: SnapshotImporter) -> None:
        self._function = UserFunction(request, METHOD_FORMS, importer)

    def __call__(self, run: ClipRun, /, **setting: Value) -> None:
        models, network, name = run.models, run.towers.network, self._function.name
        returned = self._function.apply(models, partial(_give, run), setting)
        result = weights_or_model(returned, network.clip, name)
        if isinstance(result, nn.Module):
            _check_can_be_scored(result, name)
            model = result.to(models.device).float().eval()
            models.replacement = ReturnedClip(model, stacked_state(model), network, models)
        else:
            models.load([{f"module.{key}": weight for key, weight in result.items()}])


def _give(run: ClipRun, batch_size: int) -> Given:
    network = run.towers.network
    others: dict[str, Any] = {
        role: Loader(UserSplit(examples, run.names), batch_size, run.models.rngs[0])
        for role, examples in {"forget": run.forget, "retain": run.retain}.items()
    }
    others |= {"tokenizer": network.tokenizer, "prompts": list(run.prompts), "class_names": list(run.names)}
    # The copy shares open_clip's frozen records of the architecture, so that they count as unchanged.
    model = deepcopy(network.clip, {id(each): each for each in vars(network.clip).values() if is_dataclass(each)})
    return Given(model, others, model.visual, classes=len(run.names))


def _check_can_be_scored(model: nn.Module, name: str) -> None:
    if not (hasattr(model, "encode_image") and hasattr(model, "encode_text")):
        raise InputError(f"The model from {name} is scored through encode_image and encode_text, and lacks them.")
    wholes = [each for each in model.modules() if hasattr(each, "encode_image")]
    if any(each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in wholes):
        raise InputError(
            f"The model from {name} is scored through encode_image and encode_text, which would skip the change "
            "to its own forward pass. Put the hook on a part, such as model.visual."
        )
