"""The options of the CLIP task."""

from collections.abc import Mapping

from engine.config.method_forms import MethodForms, loss_options
from engine.config.options import Option, Value
from engine.config.task_options import ORIGINAL

TARGET = Option("data", "str", "cifar10", "the data set to forget from: a name, a path or NAME=PATH")
RETAIN = Option("retain", "str", "", "classes to retain, apart by commas; empty retains all the others")
DATASETS = Option("datasets", "str", "cifar10,food101,stl10", "others to score on, each like data; or none")
CLIP_MODEL = Option("model", "str", "RN50", "an open_clip name, NAME:TAG, a hub name or a folder")
TESTS = Option("subset", "int", 0, "most test images in each set; 0 uses all", low=0)
SHOTS = Option("shots", "int", 64, "most training images of each class", low=1, high=1_000_000)
PROMPT = Option("prompt", "str", "a photo of a {}.", "a class's name takes the place of {}")
OPTIONS = (CLIP_MODEL, TARGET, RETAIN, DATASETS, TESTS, SHOTS, PROMPT, ORIGINAL)
FLAGS = (DATASETS, RETAIN, SHOTS, PROMPT)
METHOD_FORMS = MethodForms(
    frozenset({"tokenizer", "prompts", "class_names", "reference", "args"}),
    batch_size=32,
    loss_options=loss_options(lr=1e-6, epochs=2),
    marks=frozenset({"tokenizer", "prompts", "class_names"}),
)


def value_of(option: Option, options: Mapping[str, Value]) -> str:
    return str(options.get(option.name, option.default))
