"""Loads `engine`, `store` and `tui` as `unlearn_tui.engine` and so on, which leaves their own names to the user.

Every module under `unlearn_tui` gets an `__import__` that adds this prefix. docs/architecture.md gives the reason.
"""

import builtins
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_PREFIX = "unlearn_tui."
_PACKAGES = ("engine", "store", "tui")
_ROOT = str(Path(__file__).parents[1])


def _import(name: str, scope: Any = None, _: Any = None, fromlist: Any = (), level: int = 0) -> ModuleType:
    top = name.partition(".")[0]
    if level or top not in _PACKAGES:
        return builtins.__import__(name, scope, None, fromlist, level)
    module = builtins.__import__(_PREFIX + name, scope, None, fromlist)
    return module if fromlist else sys.modules[_PREFIX + top]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        spec = PathFinder.find_spec(name, [_ROOT] if name.removeprefix(_PREFIX) in _PACKAGES else path)
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder)
