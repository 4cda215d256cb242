"""Any causal model of Hugging Face's, by hub name or folder. Code that comes with a model is never run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from engine.ensemble.models import Weights
from engine.errors import InputError
from engine.language.data import CHUNK
from engine.language.libraries import library
from engine.language.network import EmbeddingEdit, KeyValueCache, LanguageNetwork, positions_of
from engine.language.sequences import Tokens

_BATCH_TOKENS = {"cpu": 512, "cuda": 4096}
_CHECKPOINTED_FROM = 1_000_000_000
"""Parameters. Smaller models keep their activations."""
# Llama's chat template would otherwise hold today's date. This is the one that OpenUnlearning uses.
_DATE = "10 Apr 2025"


class HubNetwork(LanguageNetwork):
    """Runs one member at a time."""

    def __init__(
        self,
        name: str,
        device: torch.device,
        like: str = "",
        system: str = "",
        precision: str = "auto",
        revisions: Mapping[str, str] | None = None,
    ) -> None:
        """The architecture comes from `like`, if given, and the tokenizer from `name`.

        `revisions` has the commit to load for each name on the hub.
        """
        self._revisions = revisions or {}
        self._transformers, self._system = library("transformers"), system
        self._transformers.logging.disable_progress_bar()
        is_native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self.dtype = torch.bfloat16 if precision == "bfloat16" or (precision == "auto" and is_native) else torch.float32
        self._model = self._load(like or name).to(device).eval()
        with explained(name, "tokenizer"):
            self._tokenizer = self._transformers.AutoTokenizer.from_pretrained(
                name, revision=self._revisions.get(name), trust_remote_code=False
            )
        self.template, self._config = self._model, self._model.config.get_text_config()
        if self._tokenizer.eos_token_id is None or not self.encode("a"):
            raise InputError(f"{name} has no tokenizer with an end-of-text token. Save one beside the model.")
        self.end, self.batch_tokens = self._tokenizer.eos_token_id, _BATCH_TOKENS[device.type]
        self.context = getattr(self._config, "max_position_embeddings", None) or CHUNK
        names = {module: name for name, module in self._model.named_modules()}
        lists = [module for module in names if isinstance(module, nn.ModuleList)]
        self._blocks = max(lists, key=lambda blocks: sum(each.numel() for each in blocks.parameters()))
        self.blocks = [f"{names[block]}." for block in self._blocks]
        head = self._model.get_output_embeddings()
        self.head_names = [name for name, _ in head.named_parameters(names[head])]
        self._slots = {
            f"{names[module]}.{part}".lstrip("."): (module, part)
            for module in names
            for part, _ in module.named_parameters(recurse=False)
        }
        self._check_head(like or name, device)
        if sum(each.numel() for each in self._model.parameters()) >= _CHECKPOINTED_FROM:
            self.recompute_activations()
        blanks = {each: nn.Parameter(each.to("meta")) for each in self._model.parameters()}
        self._blanks = {name: blanks[getattr(*slot)] for name, slot in self._slots.items()}
        self.release()

    def weights_of(self, name: str) -> Weights:
        """A checkpoint of this architecture, in main memory."""
        self.release()
        weights, own = self._load(name).state_dict(), self._model.state_dict()
        if {key: each.shape for key, each in weights.items()} != {key: each.shape for key, each in own.items()}:
            raise InputError(f"{name} differs in architecture from {self._model.name_or_path}. Name its own --model.")
        return dict(weights)

    def release(self) -> None:
        self._bind(self._blanks)

    def recompute_activations(self) -> None:
        """Gradient checkpointing. The library's own would also switch dropout on."""

        def forward(plain: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
            if not torch.is_grad_enabled():
                return plain(*arguments, **named)
            return checkpoint(partial(plain, **named), *arguments, use_reentrant=False)

        for block in self._blocks:
            block.forward = partial(forward, block.forward)

    def encode(self, text: str, starts: bool = False) -> Tokens:
        tokens, first = (
            self._tokenizer.encode(text, add_special_tokens=False, verbose=False),
            self._tokenizer.bos_token_id,
        )
        return [self._tokenizer.eos_token_id if first is None else first] * starts + tokens

    def decode(self, tokens: Tokens) -> str:
        return self._tokenizer.decode(tokens)

    def ask(self, question: str, answer: str) -> tuple[Tokens, Tokens]:
        prompt, space = f"Question: {question}\nAnswer:", " "
        if is_chat := bool(self._tokenizer.chat_template):
            turns = [{"role": "system", "content": self._system}] * bool(self._system)
            turns.append({"role": "user", "content": question})
            options = {"tokenize": False, "add_generation_prompt": True, "date_string": _DATE}
            prompt, space = self._tokenizer.apply_chat_template(turns, **options), ""
        # Encoded together, since some tokenizers put a space before any text.
        asked, whole = self.encode(prompt, not is_chat), self.encode(prompt + space + answer, not is_chat)
        rest = whole[len(asked) :] if whole[: len(asked)] == asked else self.encode(answer)
        return asked, [*rest, self.end]

    def hidden(
        self,
        weights: Weights,
        inputs: Tensor,
        edit: EmbeddingEdit | None = None,
        block: int | None = None,
        present: Tensor | None = None,
        memory: KeyValueCache | None = None,
    ) -> Tensor:
        # They stay bound afterwards, since a checkpointed block runs again in the backward pass.
        self._bind({name: weights[name].squeeze(0) for name in self._slots})
        embeddings = self._model.get_input_embeddings()(inputs.squeeze(0))
        embeddings = edit(embeddings.unsqueeze(0)).squeeze(0).to(embeddings.dtype) if edit else embeddings
        given: dict[str, Any] = {"inputs_embeds": embeddings, "use_cache": memory is not None}
        if present is not None:
            given |= {"attention_mask": present.long(), "position_ids": positions_of(present, inputs.shape[2])}
        if block is not None:
            seen: list[Any] = []
            with self._blocks[block].register_forward_hook(lambda _, __, output: seen.append(output)):
                self._model.base_model(**given)
            return (seen[0][0] if isinstance(seen[0], tuple) else seen[0]).unsqueeze(0)
        output = self._model.base_model(**given, **memory or {})
        if memory is not None:
            memory["cache"] = output.cache
        return output.last_hidden_state.unsqueeze(0)

    def head(self, weights: Weights, hidden: Tensor) -> Tensor:
        logits = nn.functional.linear(hidden, *(weights[name].squeeze(0) for name in self.head_names)).float()
        scale = (getattr(self._config, "logit_scale", None) or 1) / (getattr(self._config, "logits_scaling", None) or 1)
        logits = logits if scale == 1 else logits * scale
        cap = getattr(self._config, "final_logit_softcapping", None)
        return cap * (logits / cap).tanh() if cap else logits

    def keep(self, memory: KeyValueCache, rows: Tensor) -> None:
        memory["cache"].batch_select_indices(rows)

    def _bind(self, weights: dict[str, Any]) -> None:
        for name, (module, part) in self._slots.items():
            module._parameters[part] = weights[name]

    def _load(self, name: str) -> Any:
        with explained(name, "model"):
            model, found = self._transformers.AutoModelForCausalLM.from_pretrained(
                name,
                revision=self._revisions.get(name),
                dtype=self.dtype,
                trust_remote_code=False,
                output_loading_info=True,
            )
        if missing := sorted(found["missing_keys"]):
            raise InputError(f"{name} is not a whole causal language model: it has no weights for {missing[0]}.")
        return model

    @torch.no_grad()
    def _check_head(self, name: str, device: torch.device) -> None:
        """The head is applied apart from the model, which must change nothing; and no token may see a later one."""
        inputs = torch.tensor([[1, 2, 3], [1, 2, 4]], device=device)
        weights = {key: each.unsqueeze(0) for key, each in self._model.state_dict().items()}
        own = self.head(weights, self._model.base_model(inputs).last_hidden_state)
        theirs = self._model(inputs).logits.float()
        if (
            own.shape != theirs.shape
            or not own.allclose(theirs, 0.02, 0.02)
            or not own[0, 0].allclose(own[1, 0], 1e-3, 1e-3)
        ):
            raise InputError(f"{name} is not a causal transformer with a linear head, so it cannot run here.")


def latest_commit(name: str, repo_type: str = "model") -> str:
    """The hub's or, where that cannot be reached, the one in its cache."""
    with explained(name, "data set" if repo_type == "dataset" else repo_type):
        return library("huggingface_hub").resolve_revision(name, repo_type=repo_type).resolved


def download_data(name: str, patterns: list[str], revision: str | None) -> Path:
    download = library("huggingface_hub").snapshot_download
    with explained(name, "data set"):
        return Path(download(name, repo_type="dataset", revision=revision, allow_patterns=patterns))


@contextmanager
def explained(name: str, kind: str) -> Iterator[None]:
    errors = library("huggingface_hub.errors")
    try:
        yield
    except errors.RevisionResolutionError:
        raise InputError(
            f"Cannot load the {kind} {name}. The hub cannot be reached, and its cache here has no copy. "
            "Check the connection and HF_HUB_OFFLINE, or name a folder."
        ) from None
    except (OSError, ValueError, errors.HfHubHTTPError, library("safetensors").SafetensorError) as failure:
        chain: list[BaseException] = [failure]
        while cause := chain[-1].__cause__:
            chain.append(cause)
        if any(isinstance(each, errors.GatedRepoError) for each in chain):
            why = "It is gated: accept its terms on its Hugging Face page, then run `hf auth login`."
        elif any(isinstance(each, errors.RepositoryNotFoundError | errors.HFValidationError) for each in chain):
            why = "There is no such folder, and none of that name on the hub. If it is private, run `hf auth login`."
        elif "trust_remote_code" in str(failure):
            why = "It needs code of its own, which is never run. Choose an architecture that transformers has."
        else:
            why = str(failure).strip().partition("\n")[0][:300]
        raise InputError(f"Cannot load the {kind} {name}. {why}") from None
