"""Runs snapshots. Their modules get private names, so a user's engine.py and this package never meet."""

import builtins
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from engine.config.saved_function import read_saved
from engine.config.snapshot import CodeSnapshot, Module, is_library
from engine.errors import InputError
from engine.user_code.interactive.restoring import restore

_PREFIX = "_own_code_"
_numbers = count(1)


class UncopiedImport(InputError, ImportError):
    """The user's code imported a local module that is not in its snapshot."""


def one_line(failure: BaseException) -> str:
    """Its type and message, and the line of the user's own code that it came from, if any."""
    frames = traceback.walk_tb(failure.__traceback__)
    own = [(frame, line) for frame, line in frames if str(frame.f_globals.get("__name__")).startswith(_PREFIX)]
    where = f" ({Path(own[-1][0].f_code.co_filename).name}, line {own[-1][1]})" if own else ""
    return f"{type(failure).__name__}: {failure}".strip().partition("\n")[0] + where


class SnapshotImporter(MetaPathFinder, Loader):
    """Serves snapshots' modules while it is open, and leaves none behind."""

    def __init__(self) -> None:
        self._spaces: dict[str, dict[str, Module]] = {}
        self._served: list[str] = []

    def __enter__(self) -> Self:
        self._path = list(sys.path)
        return self

    def __exit__(self, *_: object) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        sys.path[:] = self._path
        for name in self._served:
            sys.modules.pop(name, None)

    def load(self, snapshot: CodeSnapshot) -> Callable[..., Any]:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        # A method and a model that import the same file must see the same classes.
        agreeing = (
            space
            for space, modules in self._spaces.items()
            if all(modules.get(name, module) == module for name, module in snapshot.modules.items())
        )
        space = next(agreeing, f"{_PREFIX}{next(_numbers)}")
        self._spaces.setdefault(space, {}).update(snapshot.modules)
        return getattr(import_module(f"{space}.{snapshot.entry}"), snapshot.function)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        space, _, inner = name.partition(".")
        if name in self._spaces:
            spec = ModuleSpec(name, self, is_package=True)
        elif module := self._spaces.get(space, {}).get(inner):
            # It keeps its real path, so that it finds the data files beside it.
            spec = ModuleSpec(name, self, origin=module.path, is_package=module.is_package)
            spec.has_location = True
            spec.submodule_search_locations = [str(Path(module.path).parent)] if module.is_package else None
        elif owner := next((each for each, modules in self._spaces.items() if name in modules), None):
            spec = ModuleSpec(name, self, loader_state=f"{owner}.{name}")  # Asked for through importlib.
        else:
            if path is None or space in self._spaces:
                self._refuse_local(name, path)
            return None
        self._served.append(name)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        space, _, inner = module.__name__.partition(".")
        if private_name := module.__spec__.loader_state:
            sys.modules[module.__name__] = import_module(private_name)
        elif inner:
            copy = self._spaces[space][inner]
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._importing_from(space)}
            if saved := read_saved(copy.text):
                vars(module)[saved.name] = restore(saved.pickled(Path(copy.path)), module)
            else:
                exec(compile(copy.text, copy.path, "exec", dont_inherit=True), vars(module))

    def _importing_from(self, space: str) -> Callable[..., ModuleType]:
        def private_import(name: str, scope: Any = None, _: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            top = name.partition(".")[0]
            if level or top not in self._spaces[space]:
                return __import__(name, scope, None, fromlist, level)
            module = __import__(f"{space}.{name}", scope, None, fromlist)
            return module if fromlist else sys.modules[f"{space}.{top}"]

        return private_import

    def _refuse_local(self, name: str, path: Sequence[str] | None) -> None:
        """An edit to a file outside the snapshot would change results without making a new version."""
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py"):
            file = Path(spec.origin)
            if not is_library((file.parent if spec.submodule_search_locations else file).resolve()):
                raise UncopiedImport(
                    f"Your code imports {file}, which was not found at launch and so has no version. "
                    "Use an import statement, and launch from its folder or put that on PYTHONPATH."
                )
