"""Easy Data Unlearning Bench (arXiv 2602.16400): published forget sets, originals and oracles on CIFAR-10."""

from dataclasses import replace

from engine.classifier.architectures import RESNET9
from engine.classifier.task import ClassifierTask
from engine.config.catalog import ModelInfo
from engine.config.task_options import DATA, MODEL
from engine.tasks import cifar10

CHECKPOINTS = replace(RESNET9, info=ModelInfo("resnet9", "checkpoints from royrin/KLOM-models", ("resnet",)))
MARGINS = replace(RESNET9, info=ModelInfo("margins", "easydub/EasyDUB-dataset; only do-nothing runs", ("resnet",)))

SETUP = replace(
    cifar10.SETUP,
    name="easydub",
    about="EasyDUB's published ResNet-9 originals and oracles on CIFAR-10",
    models=(CHECKPOINTS, MARGINS),
    is_published=True,
)
task = ClassifierTask.of(SETUP, default_forget="set:1", options=(DATA, MODEL))
