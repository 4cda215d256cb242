"""Training 100 digits models stacked, against one at a time through a DataLoader."""

import os
import sys

import torch

from engine.ensemble.models import Ensemble, Stream, initial_weights, member_rngs, stack
from engine.jobs.launch import TUNING
from engine.tasks import tasks
from tests.perf.baselines import train_alone
from tests.perf.timing import faster, heading, once, seconds

MODELS = 100


def main():
    heading("Training")
    task = tasks()["digits"].setup
    train, val = task.load()
    trained = {}

    def stacked():
        rngs = member_rngs(Stream.ORIGINALS, range(MODELS), draw=1)
        models = Ensemble(task.build(), stack(initial_weights(task.build, rngs), torch.device("cpu")), rngs)
        task.recipe.train(models, train)
        trained["stacked"] = models(val.inputs.expand(MODELS, -1, -1))

    def alone():
        trained["alone"] = torch.stack([train_alone(task, train)(val.inputs) for _ in range(MODELS)])

    train_alone(task, train)
    faster(f"{MODELS} digits models", seconds(stacked), once(alone), target=25)
    for name, logits in trained.items():
        print(f"validation accuracy, {name}: {(logits.argmax(-1) == val.labels).float().mean():.1%}")


if __name__ == "__main__":
    if TUNING.keys() - os.environ.keys():  # Both sides run as a job does.
        os.execve(sys.executable, sys.orig_argv, TUNING | os.environ)
    main()
