"""Greedy decoding of many prompts at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from engine.language.models import LanguageModels
from engine.language.network import KeyValueCache
from engine.language.sequences import Tokens, runs

# Decoding makes logits for one position a sequence, so that its batches can be larger.
_DECODING_FACTOR = 8


@dataclass(frozen=True)
class GenerationPrompt:
    """The models continue the prompt, and are scored against the reference."""

    prompt: Tokens
    reference: str
    most_tokens: int
    stops: tuple[str, ...] = ()


def generate(models: LanguageModels, probes: Sequence[GenerationPrompt]) -> list[list[str]]:
    """For each probe, each member's greedy continuation."""
    sizes = [len(probe.prompt) + probe.most_tokens for probe in probes]
    order = sorted(range(len(probes)), key=lambda at: -sizes[at])
    texts: dict[int, list[str]] = {}
    for part in runs([sizes[at] for at in order], _DECODING_FACTOR * models.network.batch_tokens):
        texts |= zip(order[part], _decode(models, [probes[at] for at in order[part]]), strict=True)
    return [texts[at] for at in range(len(probes))]


def _decode(models: LanguageModels, probes: list[GenerationPrompt]) -> list[list[str]]:
    network, device, members = models.network, models.device, len(models)
    prompts = [torch.tensor(probe.prompt) for probe in probes]
    inputs = pad_sequence(prompts, True, -1, "left").to(device)
    present, inputs = inputs >= 0, inputs.clamp(min=0).expand(members, -1, -1)
    is_prompt: Tensor | None = present.expand_as(inputs)
    limits = torch.tensor([probe.most_tokens for probe in probes], device=device)
    made = torch.full((members, len(probes), int(limits.max())), network.end, device=device)
    live, is_over = torch.arange(len(probes), device=device), torch.zeros_like(made[..., 0], dtype=torch.bool)
    memory: KeyValueCache = {}
    for step in range(made.shape[2]):
        last = (torch.arange(len(live), device=device) + 1) * inputs.shape[2] - 1
        tokens = models.infer(inputs, last.expand(members, -1), is_prompt, present, memory).argmax(2)
        made[:, live, step] = tokens.masked_fill(is_over, network.end)
        is_over = is_over | (tokens == network.end) | (limits[live] == step + 1)
        keep = (~is_over.all(0)).nonzero().squeeze(1)
        if not len(keep):
            break
        if len(keep) < len(live):
            live, tokens, is_over, present = live[keep], tokens[:, keep], is_over[:, keep], present[keep]
            for side in memory.values():
                network.keep(side, keep)
        inputs, is_prompt, present = tokens.unsqueeze(2), None, torch.cat([present, present[:, -1:]], 1)
        models.meter.tick()
    return [
        [network.decode(row[: [*row, network.end].index(network.end)]) for row in rows]
        for rows in made.transpose(0, 1).tolist()
    ]
