"""The usual way of doing the work, written to the description of data-unlearning-bench's pipeline."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset


def klom_by_example(oracle, unlearned):
    """A Python loop over examples, with one sum for each bin."""
    scores = np.empty(oracle.shape[1])
    for example in range(len(scores)):
        sides = [np.clip(side[:, example], -100, 100) for side in (oracle, unlearned)]
        low, high = min(side.min() for side in sides), max(side.max() for side in sides)
        edges = np.linspace(low, high if high > low else low + 1, 21)
        bins = [np.minimum(np.digitize(side, edges), 20) for side in sides]
        p, q = (np.array([np.sum(side == each) for each in range(1, 21)]) / len(side) for side in bins)
        scores[example] = np.sum(p[p > 0] * np.log(p[p > 0] / np.maximum(q[p > 0], 1e-5)))
    return scores


def loader(examples, batch_size):
    """Without worker processes, which only slow a data set that is already in memory."""
    return DataLoader(TensorDataset(examples.inputs, examples.labels), batch_size, shuffle=True)


def train_alone(task, examples):
    """One model, by the task's recipe."""
    model, recipe = task.build(), task.recipe
    batches = loader(examples, recipe.batch_size)
    optimiser = torch.optim.SGD(model.parameters(), recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, recipe.epochs * len(batches))
    for _ in range(recipe.epochs):
        for inputs, labels in batches:
            optimiser.zero_grad()
            cross_entropy(model(inputs), labels).backward()
            optimiser.step()
            schedule.step()
    return model
