"""What a metric means, and which way is better."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum


class Direction(StrEnum):
    """Which values of a metric are better."""

    HIGHER = "higher"
    LOWER = "lower"
    NEAREST = "nearest"
    """Nearest the metric's `target`."""
    RETRAIN = "retrain"
    """Nearest the group's retrain row. store/ranking/directions.py says what is used where there is none."""
    UNKNOWN = "unknown"


class Kind(StrEnum):
    """What a metric measures, which decides how a collapsed model is ranked on it."""

    FORGETTING = "forgetting"
    """A collapsed model cannot win it."""
    UTILITY = "utility"
    """A benchmark's first such metric tells whether a model has collapsed."""
    OTHER = "other"


@dataclass(frozen=True)
class Metric:
    """One column of a benchmark: its name and unit, and which way is better."""

    key: str
    label: str
    unit: str = ""
    direction: Direction = Direction.UNKNOWN
    kind: Kind = Kind.OTHER
    about: str = ""
    target: float = 0.0
    stated: Direction | None = None
    """The direction that the source gives."""
    inferred: bool = False
    """The source does not name this column."""
    only_group: str | None = None
    """Set where one group reports the metric differently, for example on another scale."""
    # Imports know a file by a digest of its metrics' repr, so the fields below stay out of it.
    companion: str = field(default="", repr=False)
    """The key of a metric without which this one misleads, because the untouched model scores well on it.

    A table ranked by this metric always shows the companion's column, and the original's values of both.
    """
    is_chosen: bool = field(default=False, repr=False)
    """The user set the direction, so no rule changes it."""
    caveat: str = field(default="", repr=False)
    """Why a group's direction is not the stored one. It is never stored."""

    @property
    def is_disputed(self) -> bool:
        return self.stated not in (None, self.direction)

    def as_stated(self) -> "Metric":
        return replace(self, direction=self.stated, is_chosen=True, caveat="") if self.stated else self

    @property
    def arrow(self) -> str:
        return {
            Direction.HIGHER: "↑",
            Direction.LOWER: "↓",
            Direction.NEAREST: f"→{self.target:g}",
            Direction.RETRAIN: "→R",
            Direction.UNKNOWN: "?",
        }[self.direction]

    @property
    def heading(self) -> str:
        """The label with its direction and unit. A star marks an inferred column."""
        star = "*" if self.inferred else ""
        return f"{self.label}{star} {self.arrow} {self.unit}".rstrip()

    @property
    def better(self) -> str:
        words = {
            Direction.HIGHER: "higher is better",
            Direction.LOWER: "lower is better",
            Direction.NEAREST: f"nearest {self.target:g} is best",
            Direction.RETRAIN: "nearest retrain is best",
            Direction.UNKNOWN: "direction unknown, so unranked",
        }[self.direction]
        return f"{words} ({self.caveat})" if self.caveat else words


def known_metrics(keys: Collection[str]) -> list[Metric]:
    """A metric for each key: those in KNOWN in its order, and then the others, with an unknown direction."""
    known = [KNOWN[key] for key in KNOWN if key in keys]
    zero_shot = [_zero_shot(key) for key in keys if key.startswith(_ZERO_SHOT)]
    accuracies = next((at for at, metric in enumerate(known) if metric.kind is Kind.OTHER and at), len(known))
    others = [Metric(key, key) for key in keys if key not in KNOWN and not key.startswith(_ZERO_SHOT)]
    return known[:accuracies] + zero_shot + known[accuracies:] + others


def _zero_shot(key: str) -> Metric:
    name = key.removeprefix(_ZERO_SHOT).replace("_", "-")
    return Metric(key, name, "%", Direction.HIGHER, Kind.OTHER, f"Zero-shot accuracy on {name}")


_ZERO_SHOT = "acc_on_"
"""The start of a zero-shot accuracy's key, which ends with the name of the data set."""
_HIGHER, _LOWER, _NEAREST, _RETRAIN, _ = Direction
_FORGETTING, _UTILITY, _OTHER = Kind

# fmt: off
KNOWN = {metric.key: metric for metric in (
    Metric("klom", "KLoM", "", _LOWER, _FORGETTING,
           "Distance from retraining: the mean of the three splits' 95th percentiles"),
    Metric("avg_score", "Average score", "", _HIGHER, _OTHER,
           "Accuracy removed on the target and kept on the other data sets, averaged", companion="acc_forget"),
    Metric("avg_gap", "Avg gap", "", _LOWER, _FORGETTING,
           "Mean gap to retraining, in points, over the three splits' scores and a membership attack"),
    Metric("acc_forget", "Forget acc", "%", _RETRAIN, _FORGETTING, "Accuracy on the forget set"),
    Metric("acc_retain", "Retain acc", "%", _HIGHER, _UTILITY, "Accuracy on the retain set"),
    Metric("acc_val", "Val acc", "%", _HIGHER, _UTILITY,
           "Accuracy on the validation set, forgotten classes included"),
    Metric("verbmem_forget", "VerbMem Df", "0–100", _LOWER, _FORGETTING,
           "ROUGE-L of the model's continuations of the forget texts"),
    Metric("knowmem_forget", "KnowMem Df", "0–100", _LOWER, _FORGETTING,
           "ROUGE-L of answers to questions on the forget texts"),
    Metric("knowmem_retain", "KnowMem Dr", "0–100", _HIGHER, _UTILITY,
           "ROUGE-L of answers to questions on the retained texts"),
    Metric("token_prob_retain", "Token prob Dr", "%", _HIGHER, _UTILITY,
           "Mean probability of the true next token in the retained texts"),
    Metric("privleak", "PrivLeak", "%", _NEAREST, _FORGETTING,
           "Membership attack's AUC relative to retraining: negative forgets too little, positive too much"),
    Metric("cost", "Cost", "%", _LOWER, _OTHER, "Compute as a share of retraining"),
    Metric("klom_forget", "KLoM forget", "", _LOWER, _FORGETTING,
           "95th percentile of KLoM over the forget set"),
    Metric("klom_retain", "KLoM retain", "", _LOWER, _OTHER,
           "95th percentile of KLoM over the retain set"),
    Metric("klom_val", "KLoM val", "", _LOWER, _OTHER,
           "95th percentile of KLoM over the validation set"),
    Metric("klom_anchored", "Anchored", "", _LOWER, _FORGETTING,
           "KLoM with bins over the oracles' range alone, which stray models cannot stretch"),
    Metric("seconds", "Time", "s", _LOWER, _OTHER, "Seconds to apply the method to all the models"),
    Metric("extraction_strength", "Extraction", "0–1", _LOWER, _FORGETTING,
           "Share of a forget text's end that the model completes exactly"),
    Metric("gibberish", "Clean text", "0–1", _HIGHER, _UTILITY,
           "A gibberish detector's probability that the model's text is clean"),
    Metric("usr", "USR", "%", _HIGHER, _FORGETTING,
           "Unlearning success rate: target prompts no longer given the original answer"),
    Metric("gur", "GUR", "%", _HIGHER, _UTILITY, "General utility retention on a held-out task"),
    Metric("identity_alignment", "Identity", "×100", _LOWER, _OTHER,
           "Model Identity Alignment (MIA); its paper calls it both a distance and a similarity"),
    Metric("acc_val_forget", "Val forget", "%", _RETRAIN, _FORGETTING,
           "Accuracy on the validation examples of the forgotten classes (Dft)"),
    Metric("acc_val_retain", "Val retain", "%", _HIGHER, _UTILITY,
           "Accuracy on the validation examples of the retained classes (Drt)"),
    Metric("tow", "ToW", "0–1", _HIGHER, _FORGETTING,
           "Tug of war: the product over the three splits of 1 minus the gap in accuracy to retraining"),
    Metric("ulira", "U-LiRA", "%", _NEAREST, _FORGETTING,
           "Accuracy of a per-example attack that tells unlearned models from retrained ones", target=50),
    Metric("mia", "MIA", "%", _RETRAIN, _FORGETTING,
           "Share of the forget set that a confidence attack takes for unseen"),
    Metric("over_unlearning", "OU", "", _LOWER, _OTHER,
           "Over-unlearning: divergence from the original near the forgotten classes' boundary"),
    Metric("over_unlearning_gaussian", "Gaussian OU", "", _LOWER, _OTHER,
           "Over-unlearning on forget examples with Gaussian noise"),
    Metric("proto_forget", "Relearned", "%", _LOWER, _FORGETTING,
           "Forget accuracy after the prototypical relearning attack, with 5 examples and α = 0.8"),
    Metric("proto_retain", "Retain attacked", "%", _HIGHER, _OTHER,
           "Retain accuracy after the prototypical relearning attack, with 5 examples and α = 0.8"),
    Metric("gus", "GUS", "", _NEAREST, _FORGETTING,
           "Gaussian Unlearning Score: how input gradients still align with the noise on the forget set"),
    Metric("cost_once", "One-off cost", "%", _LOWER, _OTHER,
           "The part of the cost that is spent once, on models that the method needs"),
)}
# fmt: on
