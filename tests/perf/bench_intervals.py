"""How often a full run's 95% interval covers the mean score of independent runs.

Each run has its own originals, oracles and method seed. The intervals' width was set on other forget sets.
"""

from collections import defaultdict

import numpy as np

from engine.classifier.scorer import ClassifierScorer
from engine.ensemble.cache import Cache
from tests.perf.digits import digits_benchmark, method_and_setting
from tests.perf.timing import heading

DRAWS = range(101, 121)
FORGET_SETS = ("class:5", "random:200@3")
SETTINGS = (
    ("do-nothing", {}),
    ("retrain", {}),
    ("finetune", {"lr": 0.15, "epochs": 2}),
    ("gradient-ascent", {"lr": 0.02}),
    ("random-labels", {"epochs": 2}),
)
KEYS = ("klom", "klom_forget", "klom_retain", "klom_val")


def main():
    heading(f"Coverage of intervals over {len(DRAWS)} independent ensembles")
    runs, retrained = defaultdict(list), []
    for draw in DRAWS:
        cache = Cache()
        for forget in FORGET_SETS:
            scorer = ClassifierScorer(digits_benchmark(forget, cache, draw))
            for name, changes in SETTINGS:
                run = scorer.method(*method_and_setting(name, **changes))
                runs[forget, name].append([[run.metrics[key], *run.details["intervals"][key]] for key in KEYS])
                retrained += [(run.flags, run.details.get("at_floor", ()))] * (name == "retrain")
    covered = []
    for (forget, name), figures in runs.items():
        scores, lows, highs = np.moveaxis(figures, 2, 0)
        others = (scores.sum(0) - scores) / (len(scores) - 1)
        covered.append(((lows <= others) & (others <= highs)).mean(0))
        print(
            f"{forget} {name}: KLoM {scores[:, 0].mean():.2f}, deviation {scores[:, 0].std(ddof=1):.2f}, "
            f"covered {covered[-1][0]:.0%}"
        )
    print("all: " + ", ".join(f"{key} {share:.1%}" for key, share in zip(KEYS, np.mean(covered, 0), strict=True)))
    flagged, at_floor = sum(bool(flags) for flags, _ in retrained), sum("klom" in keys for _, keys in retrained)
    print(f"of {len(retrained)} true retrainings, {at_floor} were marked at the floor and {flagged} unreliable")


if __name__ == "__main__":
    main()
