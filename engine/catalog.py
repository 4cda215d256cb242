"""What can be run, described in plain data, for processes that do not import torch."""

from dataclasses import dataclass
from typing import Any

from engine.errors import unknown
from engine.options import Option


@dataclass(frozen=True)
class MethodInfo:
    name: str
    family: str
    fidelity: str
    about: str
    options: tuple[Option, ...]
    aliases: tuple[str, ...]
    version: str
    """A hash of the method's file."""
    stops_at_any_epoch: bool

    def option(self, name: str) -> Option:
        for option in self.options:
            if option.name == name.strip().lower().replace("-", "_"):
                return option
        raise unknown(f"{self.name} option", name, (option.name for option in self.options))


@dataclass(frozen=True)
class TaskInfo:
    name: str
    family: str
    about: str
    classes: int
    train_size: int
    default_forget: str


@dataclass(frozen=True)
class Catalog:
    tasks: tuple[TaskInfo, ...]
    methods: tuple[MethodInfo, ...]
    gpus: tuple[str, ...]
    """The UUIDs of the GPUs that torch can use, in CUDA's order."""

    def task(self, name: str) -> TaskInfo:
        for task in self.tasks:
            if task.name == name:
                return task
        raise unknown("task", name, (task.name for task in self.tasks))

    def methods_for(self, task: TaskInfo) -> list[MethodInfo]:
        return [method for method in self.methods if method.family == task.family]

    def method(self, task: TaskInfo, name: str) -> MethodInfo:
        """Also finds a method by the name that a paper gives it."""
        for method in self.methods_for(task):
            if _letters(name) in map(_letters, (method.name, *method.aliases)):
                return method
        raise unknown("method", name, (method.name for method in self.methods_for(task)))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Catalog":
        methods = (
            MethodInfo(**method | {"options": tuple(Option(**option) for option in method["options"])})
            for method in data["methods"]
        )
        return cls(tuple(TaskInfo(**task) for task in data["tasks"]), tuple(methods), tuple(data["gpus"]))


def _letters(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "").replace(" ", "")
