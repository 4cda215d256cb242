"""A copy of a user's file and of the local modules that it imports, taken when a job is launched."""

import ast
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from engine.config.saved_function import read_saved
from engine.config.source import Source, parsed, read_python
from engine.config.syntax import syntax_digest
from engine.digest import digest
from engine.errors import InputError

_MOST_MODULES = 2000
_OURS = Path(__file__).resolve().parents[2]
_OUR_PACKAGES = ("tui", "engine", "store", "unlearn_tui")


@dataclass(frozen=True)
class Module:
    """The text of one of the user's Python files, and where it was."""

    path: str
    text: str
    is_package: bool


@dataclass(frozen=True)
class CodeSnapshot:
    """A user's function with every local module that it imports, as they were at launch."""

    entry: str
    """The module that holds the function."""
    function: str
    modules: dict[str, Module]
    version: str
    """Changes with the code, but not with its comments, docstrings or layout, nor with a move to another folder."""

    @property
    def source(self) -> Source:
        return Source(Path(self.modules[self.entry].path), self.function)

    def definition(self) -> ast.FunctionDef | ast.ClassDef:
        return self.source.definition(parsed(self.modules[self.entry].text))

    def imports(self) -> set[str]:
        """Every name that its modules import by an absolute name."""
        nodes = (node for module in self.modules.values() for node in ast.walk(ast.parse(module.text)))
        names: set[str] = set()
        for node in nodes:
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
        return {name for name in names if name.partition(".")[0] not in self.modules}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "CodeSnapshot":
        entry, function = data["entry"], data["function"]
        modules = {name: Module(**each) for name, each in data["modules"].items()}
        return cls(entry, function, modules, data.get("version") or text_version(entry, function, modules))


def code_version(entry: str, function: str, modules: dict[str, Module]) -> str:
    return digest(entry, function, {name: _syntax_of(module.text) for name, module in modules.items()})[:8]


def text_version(entry: str, function: str, modules: dict[str, Module]) -> str:
    """The version that release 0.1.0 gave."""
    return digest(entry, function, {name: module.text for name, module in modules.items()})[:8]


@lru_cache(maxsize=2 * _MOST_MODULES)
def _syntax_of(text: str) -> str:
    """Cached, because the launch form takes a snapshot at each keystroke."""
    saved = read_saved(text)
    return saved.fingerprint if saved else syntax_digest(ast.parse(text))


def take_snapshot(source: Source, earlier: Mapping[str, list[str]] | None = None) -> CodeSnapshot:
    """Imports are looked up beside the file, above its package, in the current folder, then as Python would.

    Code that `earlier` lists keeps a version from release 0.1.0: that of its very text, or else the last.
    """
    source.definition()
    packages: list[str] = []
    top = source.path
    while (top.parent / "__init__.py").is_file():
        top = top.parent
        packages.insert(0, top.name)
    names = [name.replace(".", "_") for name in (*packages, source.path.stem)]
    entry = ".".join(names).removesuffix(".__init__")
    roots = [source.path.parent, top.parent, Path.cwd(), *(Path(folder).resolve() for folder in sys.path)]
    if saved := read_saved(read_python(source.path)[0]):
        roots = list(map(Path, saved.folders))
    places: dict[str, Path | None] = {names[0]: top, entry: source.path}
    modules: dict[str, Module] = {}
    wanted = [entry]
    while wanted:
        name = wanted.pop()
        if name in modules or not (place := _place(name, places, roots)):
            continue
        file = place / "__init__.py" if place.is_dir() else place
        text, tree = read_python(file) if file.is_file() else ("", ast.Module([], []))
        modules[name] = Module(str(file), text, file.name == "__init__.py")
        package = name if modules[name].is_package else name.rpartition(".")[0]
        wanted += filter(None, [package, name.rpartition(".")[0], *_imports(tree, package, file.parent)])
        if len(modules) > _MOST_MODULES:
            raise InputError(f"{source.path.name} imports over {_MOST_MODULES:,} local modules, which is the limit.")
    version = code_version(entry, source.function, modules)
    if earlier and (known := earlier.get(version)):
        exact = text_version(entry, source.function, modules)
        version = exact if exact in known else known[-1]
    return CodeSnapshot(entry, source.function, modules, version)


def is_library(place: Path) -> bool:
    """Whether a top-level module or package is installed, or part of Python or of this product."""
    return (
        place in (_OURS / name for name in _OUR_PACKAGES)
        or place.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
        or place.parent.name in ("site-packages", "dist-packages")
        or any(place.parent.glob("*.dist-info"))
    )


def installed_place(name: str) -> Path | None:
    """Where Python itself would find a top-level module."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None or not spec.has_location or not spec.origin:
        return None
    path = Path(spec.origin)
    return path.parent.resolve() if spec.submodule_search_locations else path.parent.resolve() / path.name


def _place(name: str, places: dict[str, Path | None], roots: list[Path]) -> Path | None:
    """The file or folder of a local module."""
    if name not in places:
        parent, _, last = name.rpartition(".")
        if not parent:
            places[name] = _top_level(name, roots)
        elif (folder := _place(parent, places, roots)) and last:
            places[name] = _regular(folder, last) or _namespace(folder, last)
    return places.get(name)


def _top_level(name: str, roots: list[Path]) -> Path | None:
    """As Python chooses, except that this product's packages never hide a user's of the same name."""
    if name in _OUR_PACKAGES:
        places = (_regular(root, name) or _namespace(root, name) for root in roots)
        return next((each for each in places if each and not is_library(each) and _holds_python(each)), None)
    place = next(filter(None, (_regular(root, name) for root in roots)), None) or installed_place(name)
    if place is None and name not in sys.stdlib_module_names:
        place = next(filter(None, (_namespace(root, name) for root in roots)), None)
    return place if place and not is_library(place) and (place.is_dir() or place.suffix == ".py") else None


def _holds_python(place: Path) -> bool:
    return place.is_file() or any(place.glob("*.py"))


def _regular(folder: Path, name: str) -> Path | None:
    if (folder / name / "__init__.py").is_file():
        return folder / name
    return file if (file := folder / f"{name}.py").is_file() else None


def _namespace(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_dir() else None


def _imports(tree: ast.Module, package: str, folder: Path) -> Iterator[str]:
    """Every name that might be a module, inside functions too."""
    for node in _importing_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            base = _dotted(*above, node.module or "")
            yield from (base, *(_dotted(base, alias.name) for alias in node.names))
        elif isinstance(node, ast.Call) and node.args and _is_import_module(node.func):
            argument = node.args[0]
            if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
                yield _dotted(package, argument.value[1:]) if argument.value.startswith(".") else argument.value
            else:
                yield from (_dotted(package, file.stem) for file in folder.glob("[!_]*.py"))


@lru_cache(maxsize=512)
def _importing_nodes(tree: ast.Module) -> list[ast.AST]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom | ast.Call)]


def _is_import_module(function: ast.expr) -> bool:
    return getattr(function, "attr", getattr(function, "id", "")) in ("import_module", "__import__")


def _dotted(*names: str) -> str:
    return ".".join(filter(None, names))
