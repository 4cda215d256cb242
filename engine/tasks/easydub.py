"""Easy Data Unlearning Bench (arXiv 2602.16400): published forget sets, originals and oracles on CIFAR-10."""

from dataclasses import replace

from engine.config.catalog import ModelInfo
from engine.config.task_options import DATA, MODEL
from engine.images.networks import RESNET9
from engine.tasks import cifar10

CHECKPOINTS = replace(RESNET9, info=ModelInfo("resnet9", "checkpoints from royrin/KLOM-models", ("resnet",)))
MARGINS = replace(RESNET9, info=ModelInfo("margins", "easydub/EasyDUB-dataset; only do-nothing runs", ("resnet",)))

task = replace(
    cifar10.task,
    name="easydub",
    about="EasyDUB's published ResNet-9 originals and oracles on CIFAR-10",
    default_forget="set:1",
    models=(CHECKPOINTS, MARGINS),
    options=(DATA, MODEL),
    is_published=True,
)
