"""Unpickles a saved function inside a snapshot, so that its imports find the snapshot's copies of local modules."""

import io
import marshal
import pickle
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from types import CellType, FunctionType, ModuleType
from typing import Any


def restore(pickled: bytes, module: ModuleType) -> Callable[..., Any]:
    """`module` is the snapshot's module for the saved file."""
    return Restorer(pickled, module).load()


class Restorer(pickle.Unpickler):
    """A pickle names this class's methods as the steps that rebuild its functions."""

    def __init__(self, pickled: bytes, module: ModuleType) -> None:
        super().__init__(io.BytesIO(pickled))
        self._name, self._builtins = module.__name__, vars(module)["__builtins__"]
        self._scopes: dict[int, dict[str, Any]] = {}
        self._cells: dict[int, CellType] = defaultdict(CellType)

    def find_class(self, module: str, name: str) -> Any:
        if module.endswith(__name__):  # The session had the engine under another name.
            return getattr(self, name.rpartition(".")[2])
        return attrgetter(name)(self.module(module))

    def module(self, name: str) -> ModuleType:
        return self._builtins["__import__"](name, None, None, ["__name__"])

    def function(self, code: bytes, scope: str | int, cells: list[int]) -> FunctionType:
        """`scope` is the module whose globals it has. Functions share the scopes and cells that have one number."""
        if isinstance(scope, str):
            names = vars(self.module(scope))
        else:
            names = self._scopes.setdefault(scope, {"__name__": self._name, "__builtins__": self._builtins})
        return FunctionType(marshal.loads(code), names, closure=tuple(self._cells[number] for number in cells))

    def fill(self, function: FunctionType, state: dict[str, Any]) -> None:
        """A second step, because a function may be among what it uses."""
        for name in state["modules"]:
            self.module(name)
        function.__globals__.update(state["globals"])
        for name, value in state["attributes"].items():
            setattr(function, name, value)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name in state["closure"]:
                cell.cell_contents = state["closure"][name]

    def cached(self, function: FunctionType, parameters: dict[str, Any]) -> Callable[..., Any]:
        return lru_cache(**parameters)(function)
