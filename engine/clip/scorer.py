"""Scores CLIP, and keeps the margins before and after, with the images that the dashboard shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from engine.clip.benchmark import ClipBenchmark
from engine.clip.data import PART
from engine.clip.metrics.accuracy import accuracies
from engine.clip.names import metric_key
from engine.ensemble.cache import json_tensor
from engine.errors import InputError
from engine.family.method import Trial
from engine.family.metric import MetricInputs
from engine.family.scorer import Scorer
from engine.scoring.measurement import Measurement

_WORST_EXAMPLES = 30
_PICTURE_SIDE = 48


@dataclass(frozen=True)
class ClipScorer(Scorer[ClipBenchmark]):
    """Compares the one unlearned model with the pretrained one, since CLIP has no oracles."""

    family = "clip"
    models: int = 1

    def prepare_references(self) -> None:
        """Raises where Average Score would be undefined."""
        super().prepare_references()
        original = self.benchmark.originals(1)
        if not original.margins.isfinite().all():
            raise InputError("The pretrained model gives NaN or infinite embeddings. Choose another with --model.")
        for key, accuracy in accuracies(self.benchmark, original).items():
            if not accuracy:
                raise _undefined_score(key, len(self.benchmark.test_sets[key]))

    def trial(self, trial: Trial) -> Measurement:
        measurement = super().trial(trial)
        if trial.method.info.options and measurement.arrays and _is_unchanged(measurement):
            measurement.details["notes"].append("The method changed no margin: this is the original's score.")
        return measurement

    def describe(self, measurement: Measurement, inputs: MetricInputs[ClipBenchmark]) -> None:
        measurement.details["test_images"] = ", ".join(
            f"{key.removeprefix(metric_key('')).removeprefix('acc_')} {len(chosen):,}"
            for key, chosen in self.benchmark.test_sets.items()
        )
        for name, chosen in self.benchmark.splits.items():
            now, before = inputs.outputs.margins[0, chosen], inputs.originals.margins[0, chosen]
            arrays = {"margins": now[None], "examples": chosen}
            if inputs.role == "method":
                # The target's images that it still knows best, and the others that it lost most on.
                badness = now if name == "forget" else before - now
                worst = badness.argsort(descending=True, stable=True)[:_WORST_EXAMPLES]
                arrays |= {"before": before, "worst": worst, **self._pictures(chosen[worst].tolist())}
            measurement.arrays |= {f"{name}/{part}": array for part, array in arrays.items()}

    def _pictures(self, examples: Sequence[int]) -> dict[str, Tensor]:
        pictures, classes = [], []
        for at in examples:
            for subset in self.benchmark.tests:
                if at < len(subset):
                    break
                at -= len(subset)
            image = subset.images(at // PART)[at % PART].cpu().permute(2, 0, 1)[None]
            pictures.append(interpolate(image, _PICTURE_SIDE, mode="bilinear", antialias=True)[0].permute(1, 2, 0))
            classes.append(subset.data.names[subset.labels[at]])
        return {"pictures": torch.stack(pictures), "classes": json_tensor(classes)}


def _is_unchanged(measurement: Measurement) -> bool:
    arrays = measurement.arrays
    splits = [key.removesuffix("/before") for key in arrays if key.endswith("/before")]
    return all(arrays[f"{split}/margins"][0].equal(arrays[f"{split}/before"]) for split in splits)


def _undefined_score(key: str, images: int) -> InputError:
    whose, remedy = {
        "acc_forget": ("the target", "Forget a class that it knows"),
        "acc_retain": ("the retained classes", "Retain classes that it knows"),
    }.get(key, (key.removeprefix(metric_key("")), "Leave it out of --datasets"))
    return InputError(
        f"Pretrained CLIP gets none of the {images:,} test images of {whose} right, so Average Score, "
        f"a ratio to that accuracy, is undefined. {remedy}, or use more images or another --prompt."
    )
