"""Images of a class that are made from noise, by ascent on its logit, as CLIP-LIP's authors make them."""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import conv2d, normalize, pad

from engine.ensemble.data import Noise
from engine.ensemble.models import Ensemble
from engine.ensemble.pixels import Pixels
from engine.ensemble.training import gradients_of
from engine.errors import InputError

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_STEP, _PENALTY, _LARGEST_ROLL, _BLUR_EVERY, _BLUR_SIGMA = 25, 1e-3, 16, 10, 0.5
_CONFIDENCE_DROP, _LOWEST_CONFIDENCE = 0.025, 0.45

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Synthesis:
    """Makes images that a classifier takes for a given class, in at most `steps` steps for each attempt."""

    models: Ensemble
    pixels: Pixels
    steps: int
    is_direct: bool
    """Ascend on the very input that is then classified. The authors' code takes the unscaled image for pixels."""

    def make(self, label: int, shape: torch.Size, confidence: float, at_once: int) -> Tensor:
        """Inputs of this shape that the classifier takes for the class. Each failure lowers the confidence asked."""
        found: list[Tensor] = []
        noise, lowest = Noise(self.models.rngs, self.models.device), min(confidence, _LOWEST_CONFIDENCE)
        while missing := shape[0] - len(found):
            start = noise((min(missing, at_once), *shape[1:]))[0]
            accepted = self._attempt(label, start, confidence)
            if not accepted and confidence <= lowest:
                remedy = "Raise synthesis_steps."
                if not self.is_direct:
                    remedy += " synthesis=direct needs fewer."
                raise InputError(f"No image of the class could be made in {self.steps:,} steps. {remedy}")
            found += accepted
            confidence = max(lowest, confidence - _CONFIDENCE_DROP * (len(start) - len(accepted)))
            log.info("clip-lip: %d of %d images are made", len(found), shape[0])
        return torch.stack(found)

    def _attempt(self, label: int, images: Tensor, confidence: float) -> list[Tensor]:
        """Ascends from these images, which are on ImageNet's scale, and gives those that reach the confidence."""
        models, scales = self.models, (*_IMAGENET, self.pixels.mean, self.pixels.deviation)
        mean, deviation, own_mean, own_deviation = torch.tensor(scales, device=images.device)[..., None, None]

        def as_input(images: Tensor) -> Tensor:
            levels = images * deviation + mean
            low = levels.detach().amin((1, 2, 3), keepdim=True)
            high = levels.detach().amax((1, 2, 3), keepdim=True)
            return ((levels - low) / (high - low) - own_mean) / own_deviation

        accepted: list[Tensor] = []
        for step in range(self.steps):
            rolled = images.requires_grad_().roll(models.rngs[0].integers(_LARGEST_ROLL + 1, size=2).tolist(), (2, 3))
            inputs = as_input(rolled) if self.is_direct else (rolled - own_mean) / own_deviation
            score = models(inputs[None])[0, :, label] - _PENALTY * images.flatten(1).norm(dim=1)
            direction = normalize(gradients_of(score, [images])[0].flatten(1)).view_as(images)
            with torch.no_grad():
                images = (images + _STEP * direction).clamp(-mean / deviation, (1 - mean) / deviation)
                if step % _BLUR_EVERY == 0:
                    images = _blurred(images)
                inputs = as_input(images)
                probabilities = models(inputs[None])[0].softmax(1)
                is_done = (probabilities.argmax(1) == label) & (probabilities[:, label] > confidence)
                accepted += inputs[is_done]
                images = images[~is_done]
            models.meter.tick()
            if not len(images):
                break
        return accepted


def _blurred(images: Tensor) -> Tensor:
    kernel = (-0.5 * (torch.arange(-2, 3, device=images.device) / _BLUR_SIGMA) ** 2).softmax(0)
    return conv2d(pad(images, [2] * 4, "replicate"), kernel.outer(kernel).expand(3, 1, -1, -1), groups=3)
