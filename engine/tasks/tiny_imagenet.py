"""Tiny-ImageNet (Stanford CS231N, from ImageNet): 100,000 + 10,000 images of 64×64 pixels in 200 classes."""

from engine.classifier.architectures import CNN, RESNET18, image_setup, of_kinds
from engine.classifier.options import NORMALISE
from engine.classifier.setup import Images
from engine.classifier.task import ClassifierTask
from engine.config.task_options import CHECKPOINTS, DATA, MODEL, RECIPE, SUBSET
from engine.ensemble.pixels import Pixels
from engine.images.archives import TINY_IMAGENET

SETUP = image_setup(
    of_kinds(RESNET18, "resnet", "tiny_imagenet"),
    CNN,
    name="tiny-imagenet",
    about="Tiny-ImageNet, 64×64 colour images",
    classes=200,
    train_size=100_000,
    images=Images(64, 10_000, Pixels((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), TINY_IMAGENET),
)
task = ClassifierTask.of(
    SETUP, default_forget="class:0,1,2,3,4,5,6,7,8,9", options=(DATA, MODEL, SUBSET, NORMALISE, *CHECKPOINTS, *RECIPE)
)
