"""Pretrained CLIP with classes to forget, the sets that it is scored on, and methods applied to it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from engine.classifier.data import balanced
from engine.clip import options as asked
from engine.clip.data import DataSet, ImageSubset, Positions
from engine.clip.encoder import Encoder
from engine.clip.feature_cache import FeatureCache
from engine.clip.network import ClipFunction, ClipNetwork
from engine.clip.options import value_of
from engine.clip.run import ClipRun
from engine.clip.towers import Towers, zero_shot
from engine.config.options import file_versions
from engine.config.request import Request, Setting
from engine.digest import digest
from engine.downloads import Downloader
from engine.ensemble.builder import Builder
from engine.ensemble.cache import Entry
from engine.ensemble.data import Examples
from engine.ensemble.models import Ensemble, Meter, Stream, member_rngs, stack
from engine.ensemble.spec import EnsembleSpec, Evaluation, KeepWeights
from engine.errors import InputError
from engine.images.listing import MOST_BYTES
from engine.methods import Method
from engine.scoring.klom import margins
from engine.tasks import Recipe, Task

_REVISION = 1
"""Raise it when a change of code alters weights or scores: it keys the cache and the benchmarks."""
_METHODS_SHARE = 0.7
"""Of a run's progress bar. Scoring takes the rest."""


class ClipBenchmark:
    def __init__(self, request: Request, downloader: Downloader, device: torch.device) -> None:
        options, self.device, self.label = request.task_options, device, request.task_label
        self.precision = "float32" if request.precision == "auto" else request.precision
        self.builder = Builder(downloader.cache, 1, 1, 0, downloader.report)
        self._words, self._prompt = request.forget.label, value_of(asked.PROMPT, options)
        downloader = replace(downloader, report=self._report)
        feature_cache, model = FeatureCache(downloader.cache, device, self._report), value_of(asked.CLIP_MODEL, options)
        target, others = asked.data_sets(options)
        retain, most = asked.class_words(value_of(asked.RETAIN, options)), int(value_of(asked.TESTS, options))
        with closing(DataSet(target, downloader, feature_cache, tests_only=False)) as data:
            self.data = data
            chosen = asked.chosen_classes(asked.class_words(request.forget.words), retain, data.names, data.folders)
            self.classes = tuple(chosen[0])
            train, test = _chosen_images(data, chosen, int(value_of(asked.SHOTS, options)), most)
            self._report("loading the model", 0)
            self.network = network = ClipNetwork(model, device, self.precision, request.revisions)
            _check_size(data, train, network)
            self._train, self.tests = ImageSubset(data, 0, train, network), [ImageSubset(data, -1, test, network)]
        for each in others:
            with closing(DataSet(each, downloader, feature_cache, tests_only=True)) as other:
                seen = train if each == target and len(data.labels) == 1 else train[:0]
                unseen = np.setdiff1d(np.arange(len(other.labels[-1])), seen)
                self.tests.append(ImageSubset(other, -1, _at_most(most, unseen, other), network))
        self.encoder = Encoder(network, feature_cache, self.precision)
        self.builder.weight_bytes = sum(weight.nbytes for weight in network.clip.state_dict().values())
        self.forget_size = int(self.is_forgotten(self._train).sum())
        self.about = f"Pretrained CLIP {Path(model).name} on {target.name}, zero-shot"
        own = self._train.fingerprint, self.tests[0].fingerprint
        self.fingerprint = digest(_REVISION, network.version, self._prompt, self.classes, *own)
        self._evaluation_data = digest([(each.data.name, each.fingerprint) for each in self.tests[1:]])
        is_own = any(each.path for each in others)
        self.group = f"with {', '.join(each.name for each in others)}" if others else "no other data sets"
        self.group += f" ~{self._evaluation_data[:6]}" * is_own

    def is_forgotten(self, subset: ImageSubset) -> Tensor:
        return torch.isin(subset.labels, torch.tensor(self.classes))

    def prompts(self, data: DataSet) -> list[str]:
        return [self._prompt.replace("{}", name) for name in data.names]

    @cached_property
    def original(self) -> Entry:
        return self.evaluate_models(None, lambda share: self._report("original", share))

    @torch.no_grad()
    def evaluate_models(self, towers: Towers | None, report: Callable[[float], None]) -> Entry:
        """Each test image's margin, and whether its class ranks first, set after set."""
        changed, scores, correct = towers.changed() if towers else set(), [], []
        total, done = sum(map(len, self.tests)), 0
        for subset in self.tests:
            prompts, labels = self.prompts(subset.data), subset.labels.to(self.device)
            texts = towers.embed(prompts) if towers and "text" in changed else self.encoder.texts(prompts)

            def tell(share: float, done: int = done, size: int = len(subset)) -> None:
                report((done + share * size) / total)

            for images in self.encoder.images(subset, towers, changed, tell):
                logits, own, labels = zero_shot(images, texts), labels[: len(images)], labels[len(images) :]
                scores.append(margins(logits, own))
                correct.append(logits.argmax(1) == own)
            done += len(subset)
        return {"margins": torch.cat(scores).cpu(), "correct": torch.cat(correct).cpu()}

    def unlearned(self, method: Method, setting: Setting, seed: int, also: Iterable[int], keep: KeepWeights) -> Entry:
        """On its way it caches the runs that stop at the epochs in `also`."""

        def train(models: Ensemble) -> Iterator[str]:
            meter = Meter(lambda share: models.meter.report(share * _METHODS_SHARE))
            for each in method.states(self.run_of(replace(models, meter=meter)), setting, list(also)):
                if each == setting:
                    models.meter.report(_METHODS_SHARE)
                yield self.run_key(method, each, seed)

        def measure(models: Ensemble, _: Sequence[int]) -> Entry:
            start = models.meter.share
            width = (1 - start) * (start >= _METHODS_SHARE)
            found = self.evaluate_models(
                Towers(self.network, models), lambda share: models.meter.report(start + share * width)
            )
            return {name: values[None] for name, values in found.items()}

        key, about = self.run_key(method, setting, seed), f"{method.info.name} on {self._words}"
        spec = EnsembleSpec(key, method.info.name, about, lambda _: self.pretrained(seed), train, False)
        made = self.builder.collect(spec.keep(keep), 1, [Evaluation(f"exam-{self._evaluation_data}", measure)])
        return {name: values[0] for name, values in made.items()}

    def pretrained(self, seed: int = 0) -> Ensemble:
        """A copy, as the zero-shot classifier over the data set's classes."""
        network, tokens = self.network, self.network.tokens(self.prompts(self.data))
        template = ClipFunction(network.clip, lambda inputs: zero_shot(network.images(inputs), network.texts(tokens)))
        return Ensemble(template, stack([template.state_dict()], self.device), member_rngs(Stream.METHOD, [0], 1, seed))

    def run_of(self, models: Ensemble) -> ClipRun:
        models.head = {}  # No layer gives the logits.
        models.set_batch_norm("frozen")
        train, count = self._train, len(self.data.names)
        task = Task(
            *("clip", self.about, None, lambda: models.template, Recipe(0, 0, 0, 0, 0), None),
            *(count, len(train), self._words, 1, self.encoder.batch_size),
        )

        def features() -> tuple[Examples, Examples]:
            parts = [self.encoder.trunk(train, part, lambda _: models.meter.tick()) for part in train.parts]
            return self._apart(Examples(torch.cat(parts), train.labels.to(self.device)))

        return ClipRun(
            models,
            *self._training_images,
            task,
            self.classes,
            towers=Towers(self.network, models),
            names=self.data.names,
            prompts=self.prompts(self.data),
            original_texts=self.encoder.texts,
            original_features=features,
        )

    def run_key(self, method: Method, setting: Setting, seed: int) -> str:
        info = method.info
        inputs = self.fingerprint, self.precision, info.name, info.version, file_versions(info.options, setting)
        return f"clip/runs/{digest(*inputs, setting, seed)}"

    @cached_property
    def _training_images(self) -> tuple[Examples, Examples]:
        pixels, parts = self.network.pixels, [self._train.images(part) for part in self._train.parts]
        if len({part.shape[1:] for part in parts}) > 1:
            parts = [pixels.enlarge(part) for part in parts]
        return self._apart(Examples(torch.cat(parts), self._train.labels.to(self.device), pixels))

    def _apart(self, examples: Examples) -> tuple[Examples, Examples]:
        is_forgotten = self.is_forgotten(self._train).to(self.device)
        return examples[is_forgotten], examples[~is_forgotten]

    def _report(self, phase: str, share: float) -> None:
        """To whichever job has the benchmark now."""
        self.builder.report(phase, share)


def _chosen_images(data: DataSet, sides: Sequence[list[int]], shots: int, most: int) -> tuple[Positions, Positions]:
    """Training and test images of the forgotten and the retained classes.

    Where the files set no test images apart, up to half of each class trains and the rest tests.
    """
    labels, is_whole = data.labels[0], len(data.labels) == 1
    order = np.random.RandomState(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    by_class = np.split(order, np.searchsorted(labels[order], np.arange(1, len(data.names))))
    trains, tests = [], []
    for classes in sides:
        train = np.concatenate([by_class[at][: min(shots, len(by_class[at]) // (1 + is_whole))] for at in classes])
        test = np.flatnonzero(np.isin(data.labels[-1], classes))
        test = np.setdiff1d(test, train) if is_whole else test
        if not (len(train) and len(test)):
            names = ", ".join(data.names[at] for at in classes[:5])
            raise InputError(f"{data.name} has too few images of {names}: some must train, and others test.")
        trains.append(train)
        tests.append(_at_most(most, test, data))
    return np.sort(np.concatenate(trains)), np.sort(np.concatenate(tests))


def _at_most(most: int, tests: Positions, data: DataSet) -> Positions:
    return tests[balanced(data.labels[-1][tests], most)] if most else tests


def _check_size(data: DataSet, train: Positions, network: ClipNetwork) -> None:
    if len(train) * ImageSubset(data, 0, train[:1], network).images(0).nbytes > MOST_BYTES:
        raise InputError(
            f"{len(train):,} training images would take over {MOST_BYTES >> 30} GB, the limit. "
            "Lower --shots, or name fewer classes with --retain."
        )
