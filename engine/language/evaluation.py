"""MUSE's metrics (arXiv 2407.06460), from one teacher-forced pass and greedy decoding."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from engine.ensemble.cache import Entry
from engine.language.generation import GenerationPrompt, generate
from engine.language.models import LanguageModels
from engine.language.sequences import Sequences

_LOWEST_SHARE = 0.4


@dataclass(frozen=True)
class EvaluationData:
    """The token sequences that each model is scored on, and the prompts that it continues."""

    scored: dict[str, Sequences]
    """By split."""
    probes: dict[str, list[GenerationPrompt]]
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


def _scores(probe: GenerationPrompt, answers: list[str]) -> list[float]:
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
