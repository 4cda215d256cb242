"""How much each weight matters to some examples, in evaluation mode."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from engine.ensemble.data import Batch, Data, uniform
from engine.ensemble.models import Ensemble, Weights
from engine.ensemble.training import cross_entropy, gradients_of, log_softmax, softmax

_MOST_CPU_VALUES, _MOST_GPU_VALUES = 1 << 21, 1 << 28


def batch_gradients(models: Ensemble, data: Data, batch_size: int, power: int) -> list[Tensor]:
    """For each parameter, the mean over batches of a power of the cross-entropy's gradient."""
    totals, batches = [torch.zeros_like(each) for each in models.parameters], 0
    for batch in data.batches(models.rngs, batch_size):
        losses = cross_entropy(models(batch.inputs), batch.labels)
        for total, gradient in zip(totals, gradients_of(losses, models.parameters), strict=True):
            if power == 2:
                total.addcmul_(gradient, gradient)
            else:
                total.add_(gradient)
        batches += 1
        models.meter.tick()
    return [total / batches for total in totals]


def fisher_diagonal(models: Ensemble, data: Data, eval_size: int, sampled: bool) -> Weights:
    """The mean over examples of Σ p(c) (∂ log p(c))². If `sampled`, one class drawn from p stands for the sum."""
    totals = {name: torch.zeros_like(weight) for name, weight in models.trainable.items()}
    done = 0
    for batch in data.in_order(len(models), max(1, eval_size // len(models))):
        if models.is_perceptron and batch.inputs.ndim == 3:
            _add_by_layer(totals, models, batch, sampled)
        else:
            _add_by_example(totals, models, batch, sampled)
        done += batch.labels.shape[1]
        models.meter.report(done / len(data))
    return {name: total / len(data) for name, total in totals.items()}


def _weighted_labels(models: Ensemble, logits: Tensor, sampled: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """Labels and their weights in the sum, each members × examples."""
    probabilities = softmax(logits.detach())
    if sampled:
        below = probabilities.cumsum(2)[..., :-1] < uniform(models.rngs, probabilities[..., :1])
        yield below.sum(2), torch.ones_like(probabilities[..., 0])
    else:
        for label, probability in enumerate(probabilities.unbind(2)):
            yield torch.full_like(probability, label, dtype=torch.long), probability


def _add_by_layer(totals: Weights, models: Ensemble, batch: Batch, sampled: bool) -> None:
    """An example's gradient in a linear layer is an outer product, so its square is one too."""
    logits, taps = models.tapped(batch.inputs)
    taps = {name: tap for name, tap in taps.items() if f"{name}.weight" in totals}
    logs, outputs = log_softmax(logits), [output for _, output in taps.values()]
    squares = [torch.zeros_like(output, dtype=torch.float32) for output in outputs]
    models.meter.passes += logits.shape[1]
    for labels, probability in _weighted_labels(models, logits, sampled):
        chosen = (logs.mT.gather(1, labels.unsqueeze(1)) * probability.sqrt().unsqueeze(1)).sum()
        for square, gradient in zip(squares, torch.autograd.grad(chosen, outputs, retain_graph=True), strict=True):
            square.addcmul_(gradient, gradient)
        models.meter.passes += 2 * logits.shape[1]
    for (name, (inputs, _)), square in zip(taps.items(), squares, strict=True):
        totals[f"{name}.weight"].baddbmm_(square, inputs.detach().float().square().mT)
        if f"{name}.bias" in totals:
            totals[f"{name}.bias"] += square.sum(2)


@torch.no_grad()
def _add_by_example(totals: Weights, models: Ensemble, batch: Batch, sampled: bool) -> None:
    def log_probability(trainable: Weights, fixed: Weights, example: Tensor, label: Tensor) -> Tensor:
        logits = functional_call(models.template, fixed | trainable, example.unsqueeze(0))
        return logits[0].log_softmax(0).gather(0, label.unsqueeze(0))[0]

    most = _MOST_CPU_VALUES if batch.inputs.is_cpu else _MOST_GPU_VALUES
    size = max(1, most // sum(total[0].numel() for total in totals.values()))
    for labels, probability in _weighted_labels(models, models(batch.inputs), sampled):
        models.meter.passes += 3 * labels.shape[1]
        for at, weights in enumerate(models.apart()):
            trainable = {name: weights.pop(name) for name in totals}
            parts = batch.inputs[at].split(size), labels[at].split(size), probability[at].split(size)
            for inputs, part, shares in zip(*parts, strict=True):
                gradients = vmap(grad(log_probability), (None, None, 0, 0))(trainable, weights, inputs, part)
                for name, gradient in gradients.items():
                    totals[name][at] += torch.tensordot(shares, gradient.square(), 1)
                models.meter.tick()
