"""The usual ways of doing the work, from descriptions of data-unlearning-benchmark's pipeline and EasyDUB's trainer."""

import os
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset, TensorDataset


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


@contextmanager
def fastest_kernels():
    """The peers ask for neither determinism nor exact float32."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, deterministic=False, allow_tf32=True):
        yield


class Transformed(Dataset):
    """What torchvision's ToTensor and Normalize do to each image, without the detour through PIL."""

    def __init__(self, examples):
        self.images, self.labels = examples.inputs.cpu().numpy(), examples.labels.tolist()
        self.pixels = examples.pixels

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, at):
        image = torch.from_numpy(self.images[at]).permute(2, 0, 1).contiguous().float().div(255)
        mean, deviation = (torch.tensor(each).view(-1, 1, 1) for each in (self.pixels.mean, self.pixels.deviation))
        return image.sub_(mean).div_(deviation), self.labels[at]


def image_loader(examples, batch_size, shuffle, device, workers):
    """Its workers last from one model to the next."""
    workers = min(workers, os.cpu_count())
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": device.type == "cuda"}
    return DataLoader(Transformed(examples), batch_size, shuffle, **options)


def ascend_alone(model, forget, everything, lr, epochs, device):
    """Gradient ascent on one model in float32, then its margins. Both sets of examples come as loaders."""
    optimiser = torch.optim.SGD(model.train().parameters(), lr)
    for _ in range(epochs):
        for inputs, labels in forget:
            optimiser.zero_grad()
            (-cross_entropy(model(inputs.to(device)), labels.to(device))).backward()
            optimiser.step()
    margins = []
    model.eval()
    with torch.no_grad():
        for inputs, labels in everything:
            logits, true = model(inputs.to(device, non_blocking=True)), labels.to(device, non_blocking=True)[:, None]
            margins.append(logits.gather(1, true)[:, 0] - logits.scatter(1, true, -torch.inf).logsumexp(1))
    return torch.cat(margins).cpu().numpy()


def as_groups(module, count):
    """Turns a network into `count` of them side by side."""
    for name, layer in module.named_children():
        if isinstance(layer, nn.Conv2d):
            sizes = count * layer.in_channels, count * layer.out_channels, layer.kernel_size
            layer = nn.Conv2d(*sizes, layer.stride, layer.padding, groups=count, bias=False)
        elif isinstance(layer, nn.BatchNorm2d):
            layer = nn.BatchNorm2d(count * layer.num_features)
        elif isinstance(layer, nn.Linear):
            sizes = count * layer.in_features, count * layer.out_features, 1
            head = nn.Conv2d(*sizes, groups=count, bias=layer.bias is not None)
            layer = nn.Sequential(nn.Unflatten(1, (-1, 1, 1)), head, nn.Flatten())
        else:
            layer = as_groups(layer, count)
        setattr(module, name, layer)
    return module


def train_as_groups(task, inputs, labels, count, layout, in_bfloat16):
    """All the models at once, each in its own order, on normalised inputs that are already on the device."""
    device, recipe = inputs.device, task.recipe
    model = as_groups(task.build(), count).to(device, memory_format=layout)
    optimiser = torch.optim.SGD(model.parameters(), recipe.lr, recipe.momentum, weight_decay=recipe.weight_decay)
    steps = recipe.epochs * -(-len(labels) // recipe.batch_size)
    peak = steps * recipe.warm_up / recipe.epochs
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: np.interp(step, [0, peak, steps], [0, 1, 0]))
    for _ in range(recipe.epochs):
        for batch in torch.rand(len(labels), count, device=device).argsort(0).split(recipe.batch_size):
            with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                logits = model(inputs[batch].flatten(1, 2).contiguous(memory_format=layout))
            optimiser.zero_grad()
            (count * cross_entropy(logits.float().reshape(batch.numel(), -1), labels[batch].flatten())).backward()
            optimiser.step()
            schedule.step()
    return model
