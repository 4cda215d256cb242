"""Turns what the exam found into a result: MUSE's metrics and, for an ensemble, teacher-forcing KLoM."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.classifier.benchmark import Splits
from engine.classifier.scorer import Measurement, add_floor_as_klom, add_klom, cost_of, diverged
from engine.config.request import Convention, Setting
from engine.ensemble.cache import Entry, json_tensor
from engine.ensemble.models import Stream
from engine.ensemble.spec import KeepWeights
from engine.errors import InputError
from engine.language.benchmark import LanguageBenchmark
from engine.language.evaluation import token_probability
from engine.language.network import LanguageNetwork
from engine.language.sequences import Tokens
from engine.methods import Method
from engine.scoring import figures
from engine.scoring.figures import Figures
from engine.scoring.floor import Floor
from engine.scoring.klom import klom
from engine.scoring.noise import noise_warning

_TOKENS_OF_CONTEXT = 4


@dataclass(frozen=True)
class LanguageScorer:
    benchmark: LanguageBenchmark
    models: int
    convention: Convention = "default"

    def prepare(self, method: Method, settings: Iterable[Setting]) -> None:
        for stream in (Stream.ORIGINALS, Stream.ORACLES, Stream.TEACHERS)[: 2 + (self.models > 1)]:
            self._trained(stream)

    def oracles(self) -> Measurement:
        measurement = self._describe(self._trained(Stream.ORACLES))
        if self.models > 1:
            add_floor_as_klom(measurement, self._floors())
            measurement.details["notes"].append("Its KLoM is the noise floor: that of independent retrained models.")
        return measurement

    def originals(self) -> Measurement:
        measurement = self._score(self._trained(Stream.ORIGINALS))
        measurement.metrics |= {"cost": 0.0, "seconds": 0.0}
        return measurement

    def method(
        self,
        method: Method,
        setting: Setting,
        seed: int = 0,
        quick: bool = False,
        also: Iterable[float] = (),
        keep: KeepWeights = KeepWeights.NOTHING,
    ) -> Measurement:
        if keep is not KeepWeights.NOTHING and "inference" in method.info.needs:
            raise InputError(f"{method.info.name} acts at inference and changes no weight. Leave out --keep-weights.")
        self.prepare(method, [setting])
        return self._score(self.benchmark.unlearned(method, setting, seed, self.models, also, keep))

    def _trained(self, stream: Stream) -> Entry:
        return self.benchmark.trained(stream, self.models)

    def _score(self, found: Entry) -> Measurement:
        if not found["margins"].isfinite().all():
            return diverged(found["margins"], self._cost(found))
        measurement = self._describe(found)
        if self.models == 1:
            return measurement
        add_klom(measurement, self._figures(found), self._splits(), self._floors())
        by_token = klom(self._trained(Stream.ORACLES)["margins"], found["margins"], self.convention)
        for name, scores in self._by_split(by_token).items():
            pairs = [
                self.benchmark.evaluation_data.scored[name].pairs[at]
                for at in measurement.arrays[f"{name}/worst"].tolist()
            ]
            measurement.arrays[f"{name}/token_klom"] = scores
            measurement.arrays[f"{name}/texts"] = json_tensor([_shown(self.benchmark.network, *pair) for pair in pairs])
        return measurement

    def _describe(self, found: Entry) -> Measurement:
        """Everything but KLoM."""
        evaluation_data, measurement = self.benchmark.evaluation_data, Measurement()
        metrics, notes = measurement.metrics, measurement.details["notes"]
        metrics |= {key: found[key].double().mean().item() for key in (*evaluation_data.probes, "extraction_strength")}
        if "knowmem_retain" not in metrics:
            # Without questions, this is the utility that tells a destroyed model.
            metrics["token_prob_retain"] = token_probability(self._by_split(found["margins"])["retain"])
        own, retrained = found["auc"].mean().item(), self._trained(Stream.ORACLES)["auc"].mean().item()
        if retrained:
            metrics["privleak"] = 100 * (own - retrained) / retrained
        else:
            notes.append("PrivLeak is undefined: the attack's AUC on the retrained model is 0. Add held-out text.")
        metrics |= self._cost(found)
        measurement.details |= {"auc": own, "extra_metrics": []}
        if self.benchmark.start.checkpoints:
            measurement.details["checkpoints"] = list(self.benchmark.start.checkpoints)
        if self.models == 1:
            notes.append("KLoM needs an ensemble, and this is one model a side. --models 20 or more fine-tunes one.")
            return measurement
        if warning := noise_warning(self.models):
            notes.append(warning)
        for name, margins in self._by_split(found["margins"]).items():
            parts = {
                "margins": margins,
                "starts": evaluation_data.scored[name].starts,
                "examples": self._splits()[name],
            }
            measurement.arrays |= {f"{name}/{part}": array for part, array in parts.items()}
        return measurement

    def _figures(self, found: Entry) -> Figures:
        scored, device = self.benchmark.evaluation_data.scored.values(), self.benchmark.device
        sides = self._trained(Stream.ORACLES)["margins"].to(device), found["margins"].to(device)
        lengths = torch.cat([data.lengths for data in scored])
        return figures.measure(*sides, [len(data) for data in scored], self.convention, lengths)

    def _floors(self) -> dict[str, Floor]:
        known = self.models, self.convention
        if known not in self.benchmark.floors:
            found = self._figures(self._trained(Stream.TEACHERS))
            keys = [*(f"klom_{name}" for name in self.benchmark.evaluation_data.scored), "klom"]
            self.benchmark.floors[known] = {
                key: Floor(value, max(0, value - width), value + width)
                for key, value, width in zip(keys, found.klom.tolist(), found.half_width.tolist(), strict=True)
            }
        return self.benchmark.floors[known]

    def _cost(self, found: Entry) -> dict[str, float]:
        """Nobody counted the training of a checkpoint that was given."""
        retraining = self._trained(Stream.ORACLES)["passes"].double().mean().item()
        if not retraining:
            return {"seconds": found["seconds"].sum().item()} if found["passes"].any() else {}
        return cost_of(found["passes"], found["seconds"], retraining, self.models)

    def _splits(self) -> Splits:
        sizes = {name: len(data) for name, data in self.benchmark.evaluation_data.scored.items()}
        return dict(zip(sizes, torch.arange(sum(sizes.values())).split(list(sizes.values())), strict=True))

    def _by_split(self, values: Tensor) -> dict[str, Tensor]:
        scored = self.benchmark.evaluation_data.scored
        return dict(zip(scored, values.split([int(data.starts[-1]) for data in scored.values()], -1), strict=True))


def _shown(network: LanguageNetwork, prompt: Tokens, answer: Tokens) -> dict[str, object]:
    """A token is decoded after those before it, which decide its spacing and may hold part of its character."""
    whole, pieces = prompt + answer, []
    for at in range(len(prompt), len(whole)):
        before = whole[max(0, at - _TOKENS_OF_CONTEXT) : at]
        known, longer = (network.decode(tokens).rstrip("\ufffd") for tokens in (before, [*before, whole[at]]))
        pieces.append(longer[len(known) :])
    return {"prompt": network.decode(prompt).lstrip(), "tokens": pieces}
