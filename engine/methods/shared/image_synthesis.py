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
_RELIEF, _LOWEST_CONFIDENCE = 0.025, 0.45

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Synthesis:
    models: Ensemble
    pixels: Pixels
    steps: int
    is_direct: bool
    """Ascend on the very input that is then judged. The authors' code takes the image, unscaled, for pixels."""

    def make(self, label: int, shape: torch.Size, confidence: float, at_once: int) -> Tensor:
        """Inputs of this shape that the classifier takes for the class. Each failed attempt lowers the bar."""
        found: list[Tensor] = []
        noise, lowest = Noise(self.models.rngs, self.models.device), min(confidence, _LOWEST_CONFIDENCE)
        while missing := shape[0] - len(found):
            start = noise((min(missing, at_once), *shape[1:]))[0]
            accepted = self._attempt(label, start, confidence)
            if not accepted and confidence <= lowest:
                raise InputError(
                    f"No image of the class could be made in {self.steps:,} steps. Raise synthesis_steps."
                    + " synthesis=direct needs fewer." * (not self.is_direct)
                )
            found, confidence = found + accepted, max(lowest, confidence - _RELIEF * (len(start) - len(accepted)))
            log.info("clip-lip: %d of %d images are made", len(found), shape[0])
        return torch.stack(found)

    def _attempt(self, label: int, images: Tensor, bar: float) -> list[Tensor]:
        """The images are on ImageNet's scale."""
        models, scales = self.models, (*_IMAGENET, self.pixels.mean, self.pixels.deviation)
        mean, deviation, own_mean, own_deviation = torch.tensor(scales, device=images.device)[..., None, None]

        def judged(images: Tensor) -> Tensor:
            levels = images * deviation + mean
            low, high = (end(levels.detach(), (1, 2, 3), keepdim=True) for end in (torch.amin, torch.amax))
            return ((levels - low) / (high - low) - own_mean) / own_deviation

        accepted: list[Tensor] = []
        for step in range(self.steps):
            rolled = images.requires_grad_().roll(models.rngs[0].integers(_LARGEST_ROLL + 1, size=2).tolist(), (2, 3))
            inputs = judged(rolled) if self.is_direct else (rolled - own_mean) / own_deviation
            score = models(inputs[None])[0, :, label] - _PENALTY * images.flatten(1).norm(dim=1)
            direction = normalize(gradients_of(score, [images])[0].flatten(1)).view_as(images)
            with torch.no_grad():
                images = (images + _STEP * direction).clamp(-mean / deviation, (1 - mean) / deviation)
                images = _blurred(images) if step % _BLUR_EVERY == 0 else images
                chances = models((inputs := judged(images))[None])[0].softmax(1)
                is_done = (chances.argmax(1) == label) & (chances[:, label] > bar)
                accepted += inputs[is_done]
                images = images[~is_done]
            models.meter.tick()
            if not len(images):
                break
        return accepted


def _blurred(images: Tensor) -> Tensor:
    bell = (-0.5 * (torch.arange(-2, 3, device=images.device) / _BLUR_SIGMA) ** 2).softmax(0)
    return conv2d(pad(images, [2] * 4, "replicate"), bell.outer(bell).expand(3, 1, -1, -1), groups=3)
