"""CIFAR-10 (Krizhevsky, Nair and Hinton): 50,000 + 10,000 colour images of 32×32 pixels."""

from engine.config.task_options import DATA, MODEL, RECIPE, SUBSET
from engine.downloads import Download
from engine.ensemble.pixels import Pixels
from engine.images.networks import CNN, RESNET9, RESNET18, image_task
from engine.tasks import Images

ARCHIVE = Download(
    "cifar-10-binary.tar.gz",
    "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
    "md5:c32a1d4ab5d03f1284b67883e8d87530",
    170_052_171,
)

task = image_task(
    RESNET9,
    RESNET18,
    CNN,
    name="cifar10",
    about="CIFAR-10, 32×32 colour images",
    classes=10,
    train_size=50_000,
    default_forget="class:3",
    options=(DATA, MODEL, SUBSET, *RECIPE),
    images=Images(32, 10_000, Pixels((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)), ARCHIVE),
)
