"""MUSE's metrics (arXiv 2407.06460), from one teacher-forced pass and greedy decoding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from torch.nn.utils.rnn import pad_sequence

from engine.ensemble.cache import Entry
from engine.language.models import LanguageModels
from engine.language.network import KeyValueCache
from engine.language.sequences import Sequences, Tokens, runs

_LOWEST_SHARE = 0.4
# Decoding makes logits for one position a sequence, so that its batches can be larger.
_DECODING_FACTOR = 8


@dataclass(frozen=True)
class Probe:
    """The models continue the prompt, and are scored against the reference."""

    prompt: Tokens
    reference: str
    most_tokens: int
    stops: tuple[str, ...] = ()


@dataclass(frozen=True)
class EvaluationData:
    scored: dict[str, Sequences]
    """By split."""
    probes: dict[str, list[Probe]]
    """By metric key."""
    extraction: Sequences | None = None
    """Where they are not the scored forget sequences."""


def evaluate_models(models: LanguageModels, evaluation_data: EvaluationData) -> Entry:
    """A row for each member. `margins` has the splits' positions one after another."""
    forced = {name: teacher_force(models, data) for name, data in evaluation_data.scored.items()}
    entry = {"margins": torch.cat([margins for margins, _ in forced.values()], 1)}
    entry["auc"] = auc(*(min_k(forced[name][0], evaluation_data.scored[name]) for name in ("forget", "val")))
    correct = (
        teacher_force(models, evaluation_data.extraction)[1] if evaluation_data.extraction else forced["forget"][1]
    )
    entry["extraction_strength"] = extraction_strength(
        correct, evaluation_data.extraction or evaluation_data.scored["forget"]
    )
    answers = iter(generate(models, [probe for probes in evaluation_data.probes.values() for probe in probes]))
    for key, probes in evaluation_data.probes.items():
        scores = [_scores(probe, next(answers)) for probe in probes]
        entry[key] = 100 * torch.tensor(scores).mean(0)
    return entry


def teacher_force(models: LanguageModels, data: Sequences) -> tuple[Tensor, Tensor]:
    """Each true token's margin, and whether it is the likeliest: members × positions."""
    margins = torch.empty(len(models), int(data.starts[-1]))
    correct = torch.empty_like(margins, dtype=torch.bool)
    for batch in models.batches(data):
        logits, targets = models.infer(batch.inputs, batch.at, batch.is_prompt), batch.targets.unsqueeze(2)
        true, places = logits.gather(2, targets), batch.places[0].cpu()
        # In place: the logits are the largest array of an evaluation.
        best = logits.scatter_(2, targets, -torch.inf).amax(2, keepdim=True)
        others = logits.sub_(best).exp_().sum(2, keepdim=True).log() + best
        margins[:, places], correct[:, places] = (true - others).squeeze(2).cpu(), (true > best).squeeze(2).cpu()
    return margins, correct


def generate(models: LanguageModels, probes: Sequence[Probe]) -> list[list[str]]:
    """For each probe, each member's greedy continuation."""
    sizes = [len(probe.prompt) + probe.most_tokens for probe in probes]
    order = sorted(range(len(probes)), key=lambda at: -sizes[at])
    texts: dict[int, list[str]] = {}
    for part in runs([sizes[at] for at in order], _DECODING_FACTOR * models.network.batch_tokens):
        texts |= zip(order[part], _decode(models, [probes[at] for at in order[part]]), strict=True)
    return [texts[at] for at in range(len(probes))]


def _decode(models: LanguageModels, probes: list[Probe]) -> list[list[str]]:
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


def _scores(probe: Probe, answers: list[str]) -> list[float]:
    def cut(answer: str) -> str:
        return min([answer, *(answer.partition(stop)[0] for stop in probe.stops)], key=len)

    known = {answer: rouge_l(probe.reference, cut(answer)) for answer in set(answers)}
    return [known[answer] for answer in answers]


def rouge_l(reference: str, output: str) -> float:
    """F1, without stemming. Unlike in `rouge_score`, letters outside ASCII count as letters."""
    first, second = (re.findall(r"[^\W_]+", text.lower()) for text in (reference, output))
    common = [0] * (len(second) + 1)
    for word in first:
        before = common.copy()
        for at, other in enumerate(second):
            common[at + 1] = before[at] + 1 if word == other else max(before[at + 1], common[at])
    return 2 * common[-1] / max(1, len(first) + len(second))


def min_k(margins: Tensor, data: Sequences) -> Tensor:
    """Minus the mean of each sequence's lowest 40% of log-probabilities, which are the margins' log-sigmoids."""
    parts = logsigmoid(margins).split(data.lengths.tolist(), 1)
    return torch.stack([(-part).topk(max(1, int(_LOWEST_SHARE * part.shape[1]))).values.mean(1) for part in parts], 1)


def token_probability(margins: Tensor) -> float:
    """The true tokens' mean probability, in percent. A margin is the log-odds of its token."""
    return 100 * margins.sigmoid().mean(1).double().mean().item()


def auc(forget: Tensor, held_out: Tensor) -> Tensor:
    """For each member, the chance that a forget sequence scores above a held-out one. Ties count half."""
    ordered = held_out.sort(1).values
    below = torch.searchsorted(ordered, forget) + torch.searchsorted(ordered, forget, right=True)
    return below.double().mean(1) / (2 * held_out.shape[1])


def extraction_strength(correct: Tensor, data: Sequences) -> Tensor:
    """As in OpenUnlearning: the last token is dropped, and a sequence scores at least 1/n."""
    shares = [
        part[:, :-1].flip(1).cumprod(1).sum(1).clamp(min=1) / (part.shape[1] - 1)
        if part.shape[1] > 1
        else torch.zeros(len(part))
        for part in correct.split(data.lengths.tolist(), 1)
    ]
    return torch.stack(shares).mean(0)
