"""The task options that only classifiers have. Today all of theirs are in `engine.config.task_options`."""

from engine.config.method_forms import MethodForms
from engine.config.options import Option

FLAGS: tuple[Option, ...] = ()
METHOD_FORMS = MethodForms(frozenset({"validation", "loaders", "criterion", "args", "reference"}))
