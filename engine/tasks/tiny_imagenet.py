"""Tiny-ImageNet (Stanford CS231N, from ImageNet): 100,000 + 10,000 images of 64×64 pixels in 200 classes."""

from engine.config.task_options import DATA, MODEL, RECIPE, SUBSET
from engine.downloads import Download
from engine.ensemble.pixels import Pixels
from engine.images.networks import CNN, RESNET18, image_task, of_kinds
from engine.tasks import Images

ARCHIVE = Download(
    "tiny-imagenet-200.zip",
    "http://cs231n.stanford.edu/tiny-imagenet-200.zip",
    "md5:90528d7ca1a48142e341f4ef8d21d0de",
    248_100_043,
)

task = image_task(
    of_kinds(RESNET18, "resnet", "tiny_imagenet"),
    CNN,
    name="tiny-imagenet",
    about="Tiny-ImageNet, 64×64 colour images",
    classes=200,
    train_size=100_000,
    default_forget="class:0,1,2,3,4,5,6,7,8,9",
    options=(DATA, MODEL, SUBSET, *RECIPE),
    images=Images(64, 10_000, Pixels((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), ARCHIVE),
)
