"""A user's own data, of any size and number of classes."""

from engine.config.task_options import DATA, MODEL, RECIPE, SUBSET
from engine.images.networks import CNN, RESNET9, RESNET18, image_task

task = image_task(
    CNN,
    RESNET9,
    RESNET18,
    name="custom",
    about="Your own data",
    classes=0,
    train_size=0,
    default_forget="class:0",
    options=(DATA, MODEL, SUBSET, *RECIPE),
)
