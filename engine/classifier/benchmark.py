"""A task with a forget set: its originals, its oracles, and methods applied to the originals."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.classifier.evaluation import evaluate
from engine.classifier.helper_models import Prepared, halves, linear_effect, logits_of
from engine.classifier.noise_marks import Marks, mark
from engine.classifier.precision import resolve
from engine.config.catalog import Need
from engine.config.forget_sets import ForgetSet
from engine.config.request import QUICK_MODELS, Setting, unsuited
from engine.config.source import USER_METHOD_REVISION
from engine.digest import digest
from engine.ensemble.architecture import head_name
from engine.ensemble.builder import Builder
from engine.ensemble.cache import Cache, Entry
from engine.ensemble.data import Data, Examples, Subsets
from engine.ensemble.models import Ensemble, Stream, Weights, initial_weights, member_rngs, stack
from engine.ensemble.spec import EnsembleSpec, Evaluation, KeepWeights, Outputs, Report
from engine.errors import InputError
from engine.methods import ClassifierRun, Method
from engine.tasks import Task

QUICK_EXAMPLES = 2000
"""A quick run scores at most this many retain examples, and as many validation ones."""

_MODELS_THAT_JUDGE_HARDNESS = 20
_RETRAINED = (Stream.ORACLES, Stream.TEACHERS)

Splits = dict[str, Tensor]
"""Positions among all the examples, which are the training ones followed by the validation ones."""


class ClassifierBenchmark:
    """Keeps data and margins in memory, so that it pays to keep one between evaluations."""

    knows_examples = True

    def __init__(
        self,
        task: Task,
        forget: ForgetSet,
        cache: Cache,
        device: torch.device,
        draw: int = 1,
        group_size: int = 0,
        report: Report = lambda phase, share: None,
        precision: str = "auto",
    ) -> None:
        self.task, self.forget, self.device, self.draw = task, forget, device, draw
        self.precision = resolve(precision, task, device)
        assert task.load is not None
        self.data = train, val = task.load()
        self._train_size, both = len(train), train + val
        self.marks: Marks | None = None
        if forget.kind == "noisy":
            self.marks = mark(both, forget.indices(train.labels.numpy(), self._mean_margins)).to(device)
        self.examples, self._template = both.to(device), task.build().to(device)
        if device.type == "cuda":
            self.task = task = replace(task, eval_size=task.eval_size * max(1, task.gpu_group_size))
            group_size = group_size or task.gpu_group_size
        weight_bytes = sum(weight.nbytes for weight in self._template.state_dict().values())
        self.builder = Builder(cache, group_size or task.group_size, task.eval_size, weight_bytes, report)
        self._known: dict[object, Outputs] = {}
        self._prepared: dict[object, Prepared] = {}

    @property
    def label(self) -> str:
        return self.task.label

    @property
    def about(self) -> str:
        return self.task.about

    @property
    def forget_size(self) -> int:
        return len(self.splits["forget"])

    @property
    def settled(self) -> dict[str, Any]:
        """What a replica in another process takes over, since finding it out may need files or trained models."""
        return {name: vars(self)[name] for name in ("_task_key", "splits", "fingerprint") if name in vars(self)}

    @cached_property
    def _task_key(self) -> str:
        return self.task.key(self.train_examples, self.examples[self._train_size :])

    @cached_property
    def splits(self) -> Splits:
        forget = torch.tensor(self._forget_indices())
        train = torch.arange(self._train_size)
        val = torch.arange(self._train_size, len(self.examples))
        return {"forget": forget, "retain": train[~torch.isin(train, forget)], "val": val}

    @cached_property
    def quick_splits(self) -> Splits:
        generator = torch.Generator().manual_seed(0)
        return self.splits | {
            name: split[torch.randperm(len(split), generator=generator)[:QUICK_EXAMPLES].sort().values]
            for name, split in self.splits.items()
            if name != "forget" and len(split) > QUICK_EXAMPLES
        }

    @cached_property
    def fingerprint(self) -> str:
        """Names the data, the recipe and the forgotten examples."""
        return digest(self._task_key, self.splits["forget"].tolist())

    @cached_property
    def classes(self) -> tuple[int, ...]:
        """The forgotten classes, if the forget set consists of whole ones."""
        if not self.knows_examples:
            return ()
        forgotten, retained = (self.examples.labels[self.splits[name]].unique() for name in ("forget", "retain"))
        return () if torch.isin(forgotten, retained).any() else tuple(forgotten.tolist())

    def of_forgotten_class(self, positions: Tensor) -> Tensor:
        return torch.isin(self.examples.labels[positions].cpu(), torch.tensor(self.classes, dtype=torch.long))

    @property
    def train_examples(self) -> Examples:
        return self.examples[: self._train_size]

    @cached_property
    def forget_examples(self) -> Examples:
        return self.examples[self.splits["forget"]]

    @cached_property
    def retain_examples(self) -> Examples:
        return self.examples[self.splits["retain"]]

    def check(self, name: str, needs: Sequence[Need]) -> None:
        """Raises unless a method or metric with these needs can run here."""
        if "classes" in needs and not self.classes:
            raise unsuited(name, "classes", self.forget)
        if "noise" in needs and not self.marks:
            raise unsuited(name, "noise", self.forget)
        if "head" in needs:
            head = head_name(self._template)
            if head is None or self._template.get_submodule(head).out_features != self.task.classes:
                raise InputError(f"{name} needs a model whose last nn.Linear gives the logits.")

    def originals(self, count: int, evaluations: Sequence[Evaluation] = ()) -> Outputs:
        return self._reference(self.spec(Stream.ORIGINALS), count, evaluations)

    def oracles(self, count: int, evaluations: Sequence[Evaluation] = ()) -> Outputs:
        # A view may compare them with the originals.
        return self._reference(
            replace(self.spec(Stream.ORACLES), reads=self._originals if evaluations else None), count, evaluations
        )

    def original_models(self, members: Sequence[int], seed: int = 0) -> Ensemble:
        return self.ensemble(self._original_weights(members), member_rngs(Stream.METHOD, members, self.draw, seed))

    def prepared(self, method: Method, setting: Setting) -> Prepared | None:
        """What the method needs from models that are trained for it beforehand."""
        if not (helpers := helpers_of(method, setting)):
            return None
        if helpers not in self._prepared:
            stream, count = helpers
            evaluation = Evaluation("logits", self._logits, 2 * self.task.classes * self._train_size)
            made, forget = self.builder.collect(self.spec(stream), count, [evaluation]), self.splits["forget"]
            if stream is Stream.TEACHERS:
                values, about = made["logits"].mean(0, dtype=torch.float32), f"{count} oracles of its own"
            else:
                chosen = halves(range(count), self._train_size, self.draw)
                values, about = linear_effect(made["logits"], chosen, forget), f"{count:,} models for its datamodels"
            values = values[torch.cat([forget, self.splits["retain"]])]
            self._prepared[helpers] = Prepared(values, int(made["passes"].sum()), about)
        return self._prepared[helpers]

    def unlearned(
        self,
        method: Method,
        setting: Setting,
        seed: int,
        count: int,
        quick: bool,
        also_epochs: Iterable[int] = (),
        evaluations: Sequence[Evaluation] = (),
        keep: KeepWeights = KeepWeights.NOTHING,
    ) -> Outputs:
        """The method's outputs, split after split. On its way it caches the runs that stop at `also_epochs`."""
        positions = self._positions(quick)
        is_sampled = len(positions) < len(self.examples)
        key = self.run_key(method, setting, seed)
        start = partial(self.original_models, seed=seed)
        train = partial(self._unlearn, method, setting, seed, list(also_epochs), self.prepared(method, setting))
        about = f"{method.info.name} on {self.forget.label}"
        # Promoting a sampled run needs its weights, to score the other examples.
        spec = EnsembleSpec(
            key, method.info.name, about, start, train, is_sampled, quick_members_apart=True, reads=self._originals
        )
        spec = replace(spec, runs_user_code=bool(method.info.source))
        evaluations = [self._margins_evaluation(is_sampled), *evaluations]
        outputs = self.builder.outputs(spec.keep(keep), QUICK_MODELS if quick else count, evaluations)
        return outputs if is_sampled else outputs.on(positions)

    def run_key(self, method: Method, setting: Setting, seed: int) -> str:
        inputs = (self.spec(Stream.ORIGINALS).key, self.fingerprint, method.info.name, method.info.version)
        revision = [USER_METHOD_REVISION] if method.info.source else []
        return f"{self.task.name}/runs/{digest(*inputs, setting, seed, *revision)}"

    def spec(self, stream: Stream, draw: int = 0) -> EnsembleSpec:
        """Models that are trained from scratch. Those without the forget set are oracles or teachers."""
        draw, label = draw or self.draw, stream.name.lower()
        is_retrained = stream in _RETRAINED
        data_key = self.fingerprint if is_retrained else self._task_key
        key = f"{self.task.name}/{label}/{digest(data_key, stream, draw, self.precision)}"
        about = [*self.task.variant, *[f"without {self.forget.label}"] * is_retrained, *[f"(draw {draw})"] * (draw > 1)]
        making = _FromScratch(self, stream, draw, key)
        return EnsembleSpec(
            key, label, " ".join(about), making.start, making.train, stream in (Stream.ORIGINALS, Stream.ORACLES)
        )

    def ensemble(self, members: Sequence[Weights], rngs: list[np.random.Generator]) -> Ensemble:
        return Ensemble(self._template, stack(members, self.device), rngs, precision=self.precision)

    def _unlearn(
        self, method: Method, setting: Setting, seed: int, also: list[int], prepared: Prepared | None, models: Ensemble
    ) -> Iterator[str]:
        values = prepared.values.to(self.device) if prepared else None
        run = ClassifierRun(models, self.forget_examples, self.retain_examples, self.task, self.classes, values)
        return (self.run_key(method, each, seed) for each in method.states(run, setting, also))

    def _positions(self, quick: bool) -> Tensor:
        return torch.cat(list((self.quick_splits if quick else self.splits).values()))

    def _margins_evaluation(self, is_sampled: bool) -> Evaluation:
        size = len(self._positions(quick=True)) if is_sampled else len(self.examples)
        return Evaluation("sample" if is_sampled else "all", partial(self._margins_of, is_sampled), 5 * size)

    def _margins_of(self, is_sampled: bool, models: Ensemble, _: Sequence[int]) -> Entry:
        examples = self.examples[self._positions(quick=True)] if is_sampled else self.examples
        return evaluate(models, examples, self.builder.eval_batch)

    def _logits(self, models: Ensemble, _: Sequence[int]) -> Entry:
        return {"logits": logits_of(models, self.train_examples, self.task.eval_size)}

    def _originals(self, members: Sequence[int]) -> dict[str, dict[int, Weights]]:
        return {self.spec(Stream.ORIGINALS).key: dict(zip(members, self._original_weights(members), strict=True))}

    def _forget_indices(self) -> list[int]:
        return self.forget.indices(self.examples.labels[: self._train_size].cpu().numpy(), self._mean_margins)

    def _original_weights(self, members: Sequence[int]) -> list[Weights]:
        return self.builder.weights(self.spec(Stream.ORIGINALS), members)

    def _reference(self, spec: EnsembleSpec, count: int, evaluations: Sequence[Evaluation] = ()) -> Outputs:
        known = spec.key, count, *(evaluation.name for evaluation in evaluations)
        if known not in self._known:
            outputs = self.builder.outputs(spec, count, [self._margins_evaluation(is_sampled=False), *evaluations])
            if not outputs.margins.isfinite().all():
                raise InputError(f"The {spec.label} of {self.task.name} diverged. Lower their rate with --train-lr.")
            self._known[known] = outputs
            self._known[spec.key, count] = replace(outputs, extras={})
        return self._known[known]

    def _mean_margins(self) -> NDArray[np.float32]:
        """From the same models whatever the run's size or draw, so that the words fix the indices."""
        judges = self._reference(self.spec(Stream.ORIGINALS, draw=1), _MODELS_THAT_JUDGE_HARDNESS)
        return judges.margins[:, : self._train_size].mean(0).numpy()


@dataclass
class _FromScratch:
    benchmark: ClassifierBenchmark
    stream: Stream
    draw: int
    key: str
    members: Sequence[int] = ()

    def start(self, members: Sequence[int]) -> Ensemble:
        self.members, rngs = members, member_rngs(self.stream, members, self.draw)
        return self.benchmark.ensemble(initial_weights(self.benchmark.task.build, rngs), rngs)

    def train(self, models: Ensemble) -> Iterator[str]:
        benchmark = self.benchmark
        data: Data = benchmark.retain_examples if self.stream in _RETRAINED else benchmark.train_examples
        if self.stream is Stream.DATAMODELS:
            data = Subsets(benchmark.train_examples, halves(self.members, len(data), self.draw).to(benchmark.device))
        benchmark.task.recipe.train(models, data)
        yield self.key


def helpers_of(method: Method, setting: Setting) -> tuple[Stream, int] | None:
    """Which models must be trained for the method beforehand, and how many."""
    streams: dict[Need, Stream] = {"oracles": Stream.TEACHERS, "datamodels": Stream.DATAMODELS}
    return next(((streams[need], int(setting[need])) for need in method.info.needs if need in streams), None)
