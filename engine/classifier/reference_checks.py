"""Looks for mistakes in how a user's original and retrained checkpoints are read or named."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from engine.classifier.benchmark import ClassifierBenchmark
from engine.classifier.evaluation import evaluate
from engine.classifier.options import normalisation
from engine.ensemble.cache import Entry
from engine.ensemble.data import Examples
from engine.ensemble.models import Ensemble, Stream
from engine.ensemble.spec import Evaluation, Outputs
from engine.errors import InputError

_NEAR_CHANCE = 0.1
"""Of the way from chance to a perfect score."""
_REMEMBERED = 0.5
"""An accuracy on forgotten classes that no model reaches without training on them."""
_USUAL_NORMALISATIONS = ("imagenet", "0.5/0.5", "none")
_SAMPLE = 128


def reference_doubts(benchmark: ClassifierBenchmark, count: int, is_normalisation_stated: bool) -> list[str]:
    """Raises where the task's own normalisation is in use and is plainly not that of the original's training."""
    originals, retrained = _correct(benchmark.originals(count)), _correct(benchmark.oracles(count))
    misfit = _normalisation_misfit(benchmark, originals[0])
    if misfit and not is_normalisation_stated:
        raise InputError(misfit)
    doubts = [
        misfit
        or _near_chance(benchmark, "original", originals)
        or _near_chance(benchmark, "retrained model", retrained),
        _swapped(benchmark, originals, retrained),
    ]
    if benchmark.forget.kind == "random":
        doubts.append(
            f"{benchmark.forget.label} is this product's own draw. Unless your retrained model left out those very "
            "examples, give --forget a file of the indices that it did leave out."
        )
    return [doubt for doubt in doubts if doubt]


def _correct(outputs: Outputs) -> Tensor:
    assert outputs.correct is not None
    return outputs.correct


def _is_clearly_better(first: Tensor, second: Tensor) -> bool:
    """A sign test, at three standard errors, on which of the same examples each gets right."""
    wins, losses = int((first & ~second).sum()), int((second & ~first).sum())
    return wins - losses > 3 * (wins + losses) ** 0.5


def _near_chance(benchmark: ClassifierBenchmark, name: str, correct: Tensor) -> str:
    chance, accuracy = 1 / benchmark.setup.classes, correct[:, benchmark.splits["retain"]].float().mean()
    if accuracy >= chance + _NEAR_CHANCE * (1 - chance):
        return ""
    return (
        f"The {name} gets {accuracy:.1%} of the retain set right, which is near chance ({chance:.1%}). "
        "Likely causes: another input normalisation (state it with --normalise), another image size or "
        "order of classes than in training, another --model with the same shapes, or untrained weights."
    )


def _swapped(benchmark: ClassifierBenchmark, originals: Tensor, retrained: Tensor) -> str:
    originals, retrained = (side[:, benchmark.splits["forget"]] for side in (originals, retrained))
    accuracy = retrained.float().mean()
    if not (benchmark.classes and accuracy > _REMEMBERED) and not _is_clearly_better(retrained[0], originals[0]):
        return ""
    return (
        f"The retrained model gets {accuracy:.1%} of the forget set right and the original "
        f"{originals.float().mean():.1%}, so the retrained one has probably seen it. "
        "Check --forget, and that --original and --retrained are not swapped."
    )


def _normalisation_misfit(benchmark: ClassifierBenchmark, correct: Tensor) -> str:
    """Tries the usual normalisations on a sample of the first original's training set."""
    train = benchmark.train_examples
    if train.pixels is None or len(train.pixels.mean) != 3:
        return ""
    chosen = torch.randperm(len(train), generator=torch.Generator().manual_seed(0))[:_SAMPLE]
    evaluation = Evaluation("normalisations", partial(_correct_under_each, train[chosen]), 3 * _SAMPLE)
    others = benchmark.builder.collect(benchmark.spec(Stream.ORIGINALS), 1, [evaluation])["correct"][0]
    best, own = int(others.sum(1).argmax()), correct[chosen]
    if not _is_clearly_better(others[best], own):
        return ""
    return (
        f"The original gets {own.float().mean():.0%} of {len(own)} training images right as they are normalised now, "
        f"and {others[best].float().mean():.0%} with --normalise {_USUAL_NORMALISATIONS[best]}. "
        "State the normalisation of your training with --normalise."
    )


def _correct_under_each(sample: Examples, models: Ensemble, members: Sequence[int]) -> Entry:
    assert sample.pixels is not None
    correct = []
    for words in _USUAL_NORMALISATIONS:
        mean, deviation = ((each * 3)[:3] for each in normalisation(words))
        pixels = replace(sample.pixels, mean=mean, deviation=deviation)
        correct.append(evaluate(models, replace(sample, pixels=pixels), _SAMPLE)["correct"])
    return {"correct": torch.stack(correct, 1)}
