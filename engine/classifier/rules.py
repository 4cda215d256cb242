"""How classifier tasks are asked for."""

from engine.config.catalog import Catalog, TaskInfo
from engine.config.family_rules import Rules
from engine.config.forget_sets import SYNTAX
from engine.config.options import Option, Value
from engine.config.task_options import MODEL


class ClassifierRules(Rules):
    """A model is one of the task's, a registered name or a user's function."""

    def resolve_option(self, catalog: Catalog, task: TaskInfo, option: Option, value: Value) -> Value:
        if option.name != MODEL.name:
            return super().resolve_option(catalog, task, option, value)
        model = catalog.model(task, str(value))
        return "" if model == task.model() else model.name

    def forget_examples(self, task: TaskInfo) -> str:
        return "class:3, random:10%, hardest:50, a file"

    def forget_syntax(self, task: TaskInfo) -> str:
        return SYNTAX


RULES = ClassifierRules()
