"""Turns zero-shot outputs into a result: Average Score, each set's accuracy, and margins before and after."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from engine.classifier.scorer import Measurement, diverged
from engine.clip.benchmark import ClipBenchmark
from engine.clip.data import PART
from engine.clip.metrics.average_score import average_score
from engine.clip.options import metric_key
from engine.config.request import Setting
from engine.ensemble.cache import Entry, json_tensor
from engine.ensemble.spec import KeepWeights
from engine.errors import InputError
from engine.methods import Method

_WORST_EXAMPLES = 30
_PICTURE_SIDE = 48


@dataclass(frozen=True)
class ClipScorer:
    benchmark: ClipBenchmark

    def prepare(self, method: Method, settings: Iterable[Setting]) -> None:
        """Raises where the score would be undefined."""
        original = self.benchmark.original
        if not original["margins"].isfinite().all():
            raise InputError("The pretrained model gives NaN or infinite embeddings. Choose another with --model.")
        for key, chosen in self._sets().items():
            if not original["correct"][chosen].any():
                whose, remedy = {
                    "acc_forget": ("the target", "Forget a class that it knows"),
                    "acc_retain": ("the retained classes", "Retain classes that it knows"),
                }.get(key, (key.removeprefix(metric_key("")), "Leave it out of --datasets"))
                raise InputError(
                    f"Pretrained CLIP gets none of the {len(chosen):,} test images of {whose} right, so Average Score, "
                    f"a ratio to that accuracy, is undefined. {remedy}, or use more images or another --prompt."
                )

    def oracles(self) -> None:
        """Nobody retrains CLIP without a class."""

    def originals(self) -> Measurement:
        measurement = self._describe(self.benchmark.original)
        measurement.metrics["seconds"] = 0.0
        return measurement

    def method(
        self,
        method: Method,
        setting: Setting,
        seed: int = 0,
        quick: bool = False,
        also: Iterable[int] = (),
        keep: KeepWeights = KeepWeights.NOTHING,
    ) -> Measurement:
        self.prepare(method, [setting])
        found = self.benchmark.unlearned(method, setting, seed, also, keep)
        cost = {"seconds": found["seconds"].item()}
        if not found["margins"].isfinite().all():
            return diverged(found["margins"][None], cost)
        measurement = self._describe(found)
        measurement.metrics |= cost
        if method.info.options and found["margins"].equal(self.benchmark.original["margins"]):
            measurement.details["notes"].append("The method changed no margin: this is the original's score.")
        return measurement

    def _describe(self, found: Entry) -> Measurement:
        sets, original = self._sets(), self.benchmark.original
        before, after = (
            {key: 100 * int(side["correct"][chosen].sum()) / len(chosen) for key, chosen in sets.items()}
            for side in (original, found)
        )
        measurement = Measurement({"avg_score": average_score([*before.values()], [*after.values()]), **after})
        measurement.details["notes"].append(
            f"An untouched model scores {100 - 100 / len(sets):.1f} over these {len(sets)} sets, with "
            f"{before['acc_forget']:.1f}% on the target. Pretrained CLIP has no oracles, and so no KLoM."
        )
        measurement.details["test_images"] = ", ".join(
            f"{key.removeprefix(metric_key('')).removeprefix('acc_')} {len(chosen):,}" for key, chosen in sets.items()
        )
        forget, retain, *others = sets.values()
        for name, chosen in {
            "forget": forget,
            "retain": retain,
            **({"val": torch.cat(others)} if others else {}),
        }.items():
            now, was = found["margins"][chosen], original["margins"][chosen]
            arrays = {"margins": now[None], "examples": chosen}
            if found is not original:
                # The target's images that it still knows best, and the others that it lost most on.
                worst = (now if name == "forget" else was - now).argsort(descending=True, stable=True)[:_WORST_EXAMPLES]
                arrays |= {"before": was, "worst": worst, **self._shown(chosen[worst].tolist())}
            measurement.arrays |= {f"{name}/{part}": array for part, array in arrays.items()}
        return measurement

    def _sets(self) -> dict[str, Tensor]:
        """By metric key, positions among all the test images. The target comes first."""
        tests = self.benchmark.tests
        own, *others = torch.arange(sum(map(len, tests))).split([len(each) for each in tests])
        is_forgotten = self.benchmark.is_forgotten(tests[0])
        named = {metric_key(each.data.name): chosen for each, chosen in zip(tests[1:], others, strict=True)}
        return {"acc_forget": own[is_forgotten], "acc_retain": own[~is_forgotten], **named}

    def _shown(self, examples: Sequence[int]) -> dict[str, Tensor]:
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
