"""A pretrained open_clip model, in the parts that methods train and that evaluations cache."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import interpolate

from engine.clip.rules import RULES
from engine.digest import digest
from engine.ensemble.checkpoint_files import read_checkpoint
from engine.ensemble.pixels import Pixels
from engine.errors import InputError

IMAGE = "module.visual."
"""How the image tower's weights are named. open_clip takes the prefix off when it loads a checkpoint."""

PROMPTS_AT_ONCE = 512


@dataclass(frozen=True)
class Enlarged(Pixels):
    """Small images stay small on the device, and are brought to the model's size a batch at a time."""

    size: tuple[int, int] = (224, 224)
    mode: str = "bicubic"

    def normalise(self, images: Tensor) -> Tensor:
        return super().normalise(self.enlarge(images))

    def enlarge(self, images: Tensor) -> Tensor:
        if images.shape[1:3] == self.size:
            return images
        large = interpolate(images.permute(0, 3, 1, 2).float(), self.size, mode=self.mode, antialias=True)
        return large.round_().clamp_(0, 255).to(torch.uint8).permute(0, 2, 3, 1).contiguous()


class ClipFunction(nn.Module):
    """One function of a CLIP, as a module that has the CLIP's weights."""

    def __init__(self, clip: nn.Module, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.module, self._function = clip, function

    def forward(self, inputs: Tensor) -> Tensor:
        return self._function(inputs)

    def train(self, mode: bool = True) -> Self:
        """Never: the original's embeddings come from the same modules, and must not meet dropout."""
        return super().train(False)


class ClipNetwork:
    """The image tower is a trunk and then a head: a ResNet's attention pool, a ViT's projection, or nothing."""

    def __init__(
        self,
        name: str,
        device: torch.device,
        precision: str = "float32",
        revisions: Mapping[str, str] | None = None,
        weights: Path | None = None,
    ) -> None:
        """`revisions` has the commit that a name on the hub must be at. `weights` replace the pretrained ones."""
        self.clip, preprocess, self.tokenizer, commits = _load(name, revisions or {}, weights)
        self.device, self._is_mixed, visual = device, precision != "float32", self.clip.visual
        config = visual.preprocess_cfg
        size = (config["size"],) * 2 if isinstance(config["size"], int) else tuple(config["size"])
        mode = "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
        self.pixels = Enlarged(tuple(config["mean"]), tuple(config["std"]), size=size, mode=mode)
        self._resizing = preprocess.transforms[:-2]  # The last two make a tensor and normalise it.
        self.sizing = digest(size, mode, config["resize_mode"], config["fill_color"])
        checksum = 0
        for weight in self.clip.state_dict().values():
            checksum = zlib.crc32(weight.contiguous().numpy().data, checksum)
        self.version = digest(repr(self.clip), repr(self.pixels), self.sizing, checksum, *commits)
        self.clip.to(device).eval()
        for key, weight in self.clip.named_parameters():
            weight.requires_grad_(not key.startswith("logit_"))
        self.has_pool = type(visual).__name__ == "ModifiedResNet"
        self._has_projection = type(visual).__name__ == "VisionTransformer" and not visual.output_tokens
        self.head_prefix = IMAGE + "-"  # No weight's name starts so, which means that there is no head.
        if self.has_pool:
            self.head_prefix = IMAGE + "attnpool."
        elif self._has_projection:
            self.head_prefix = IMAGE + "proj"
        is_causal = getattr(self.clip, "attn_mask", None) is not None
        self._ignores_padding = is_causal and getattr(self.clip, "text_pool_type", "") == "argmax"

    def fitted(self, image: Any) -> Any:
        """A PIL image, resized and cropped as the model's own preprocessing does."""
        for step in self._resizing:
            image = step(image)
        return image

    def tokens(self, texts: Sequence[str]) -> Tensor:
        """Without the padding that all share, where no text's embedding depends on it."""
        tokens = self.tokenizer(list(texts))
        return (tokens[:, : int(tokens.argmax(1).max()) + 1] if self._ignores_padding else tokens).to(self.device)

    def texts(self, tokens: Tensor) -> Tensor:
        encode: Callable[[Tensor], Tensor] = self.clip.encode_text
        if self._ignores_padding:
            length = tokens.shape[1]
            shortened = {
                "module.positional_embedding": self.clip.positional_embedding[:length],
                "module.attn_mask": self.clip.attn_mask[:length, :length],
            }
            encode = partial(functional_call, ClipFunction(self.clip, encode), shortened, tie_weights=False)
        return torch.cat([encode(part) for part in tokens.split(PROMPTS_AT_ONCE)])

    def images(self, inputs: Tensor) -> Tensor:
        return self.head(self.trunk(inputs))

    def trunk(self, inputs: Tensor) -> Tensor:
        visual = self.clip.visual
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._is_mixed, cache_enabled=False):
            if self.has_pool:
                maps = visual.layer4(visual.layer3(visual.layer2(visual.layer1(visual.stem(inputs)))))
                return maps.flatten(2).mT.float()
            if self._has_projection:
                unprojected = {"proj": torch.eye(len(visual.proj), device=self.device)}
                return functional_call(visual, unprojected, inputs, tie_weights=False).float()
            return self.clip.encode_image(inputs, normalize=False).float()

    def head(self, features: Tensor) -> Tensor:
        if self.has_pool:
            return _pooled(self.clip.visual.attnpool, features.float())
        return features.float() @ self.clip.visual.proj if self._has_projection else features.float()


def _pooled(pool: Any, features: Tensor) -> Tensor:
    """The attention pool keeps only its first query's answer.

    So the key and value weights can apply to that query and to its answer, in place of every position.
    """
    tokens = torch.cat([features.mean(1, keepdim=True), features], 1) + pool.positional_embedding
    keys, values = (each.weight.unflatten(0, (pool.num_heads, -1)) for each in (pool.k_proj, pool.v_proj))
    query = pool.q_proj(tokens[:, 0]).unflatten(1, (pool.num_heads, -1))
    # The keys' bias adds the same to every score, which the softmax takes off again.
    scores = torch.einsum("nhd,hdw->nhw", query, keys) @ tokens.mT / query.shape[2] ** 0.5
    answer = torch.einsum("nhw,hdw->nhd", scores.softmax(2) @ tokens, values)
    return pool.c_proj(answer.flatten(1) + pool.v_proj.bias)


def latest_commits(name: str) -> dict[str, str]:
    """Of the repository that the model comes from, if any. Where the hub cannot be reached, the one in its cache."""
    RULES.check_installed()
    import open_clip
    from huggingface_hub import resolve_revision

    located, options = _located(open_clip, name)
    if options:
        place = open_clip.get_pretrained_cfg(located, options["pretrained"]).get("hf_hub", "")
        repository = place.rpartition("/")[0]  # A file's name may follow.
    else:
        repository = _repository(located)
    with _explained(located):
        return {repository: resolve_revision(repository).resolved} if repository else {}


def _repository(located: str) -> str:
    return located.removeprefix("hf-hub:") if located.startswith("hf-hub:") else ""


def untrained_clip(name: str) -> tuple[Any, Any]:
    """The model with random weights, and its preprocessing. No weights are downloaded."""
    RULES.check_installed()
    import open_clip

    name, options = _located(open_clip, name)
    with _explained(name):
        clip, _, preprocess = open_clip.create_model_and_transforms(
            name, load_weights=False, pretrained_text=False, **options
        )
    return clip, preprocess


def _load(name: str, revisions: Mapping[str, str], weights: Path | None) -> tuple[Any, Any, Any, list[str]]:
    """The model, its preprocessing, its tokenizer and, for a name on the hub, its commit.

    One of open_clip's own names takes only weights from the hub, and their checksum stands for the commit.
    open_clip unpickles nothing but tensors.
    """
    RULES.check_installed()
    import open_clip
    from huggingface_hub import resolve_revision

    if weights:
        clip, preprocess = untrained_clip(name)
        clip.load_state_dict(read_checkpoint(weights, clip))
    name, options = _located(open_clip, name)
    with _explained(name):
        if not weights:
            clip, preprocess = open_clip.create_model_from_pretrained(name, **options)
        tokenizer = open_clip.get_tokenizer(name)
        # open_clip cannot be told a commit, but the cache records which one it took.
        repository = _repository(name)
        commits = [resolve_revision(repository, local_files_only=True).resolved] if repository else []
    if repository in revisions and commits != [revisions[repository]]:
        raise InputError(f"{repository} got a new commit while it was loading. Run this again.")
    if not (hasattr(clip, "visual") and hasattr(preprocess, "transforms")):
        raise InputError(f"{name} does not take images of one size, so it cannot be used here.")
    return clip, preprocess, tokenizer, commits


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as failure:  # There are a dozen kinds, from the hub, torch, safetensors and open_clip's checks.
        cause = " ".join(str(failure).split())[:240]
        raise InputError(f"Cannot load the CLIP model {name.removeprefix('local-dir:')}. {cause}") from None


def _located(open_clip: Any, name: str) -> tuple[str, dict[str, Any]]:
    if Path(name).is_absolute():
        return f"local-dir:{name}", {}
    architecture, _, tag = name.replace("/", "-").partition(":")
    known = {each.lower(): each for each, _ in open_clip.list_pretrained()}
    if architecture.lower() not in known:
        if "/" not in name:
            nearest = ", ".join(known[each] for each in get_close_matches(architecture.lower(), known, cutoff=0))
            raise InputError(f"Unknown CLIP model {name[:200]!r}. The nearest of open_clip's are: {nearest}.")
        return f"hf-hub:{name.removeprefix('hf-hub:')}", {}
    architecture = known[architecture.lower()]
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    tag = tag.lower().replace("-", "_") or (tags[0] if len(tags) == 1 else "openai")
    if tag not in tags:
        raise InputError(f"Name {architecture}'s weights, as in {architecture}:{tags[0]}. It has: {', '.join(tags)}.")
    # open_clip only warns where the weights were trained with QuickGELU and the architecture has none.
    is_quick = open_clip.get_pretrained_cfg(architecture, tag).get("quick_gelu", False)
    return architecture, {"pretrained": tag, "force_quick_gelu": is_quick}
