"""The task options of language models."""

from engine.config.options import Option

HUB_MODEL = Option("model", "str", "", "a Hugging Face name or a folder; empty leaves it to the task")
CHECKPOINTS = (
    Option("original", "str", "", "a model that is already trained on everything"),
    Option("retrained", "str", "", "a model that is trained without the forget set"),
)
FLAGS = CHECKPOINTS
