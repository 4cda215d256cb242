"""Built-in methods' versions, which change when their behaviour does.

A method's fingerprint covers its function and every definition of the package that this reaches. `versions.json` says
which version each fingerprint carries, and any other fingerprint is its own version. `make versions` updates the file.
"""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from engine.config.syntax import syntax_digest
from engine.digest import digest

TABLE = Path(__file__).with_name("versions.json")
_PACKAGE = __name__.partition(".")[0]
_ROOT = Path(__file__).parents[__name__.count(".")]
_ANNOTATIONS = ("annotation", "returns")

Place = tuple[str, str]
"""A module, and a name that it defines."""


def version_of(method: str, module: str, function: str) -> str:
    """`method` is its family and name, as in classifier/finetune."""
    fingerprint = installed_code().fingerprint(module, function)
    return _table().get(method, {}).get(fingerprint, fingerprint)


@cache
def _table() -> dict[str, dict[str, str]]:
    return json.loads(TABLE.read_bytes())


@cache
def installed_code() -> "Code":
    return Code(_ROOT)


@dataclass(frozen=True)
class _Module:
    file: Path
    statements: dict[str, list[ast.stmt]]
    """By name, the top-level statements that define it."""
    imports: dict[str, str]
    """By name, the dotted path that it stands for."""


@dataclass(frozen=True, eq=False)
class _Definition:
    syntax: str
    uses: dict[str, Place | str]
    """By the name in the code, a definition of the package, or else a library's dotted path."""
    hints: set[Place]
    """The definitions that its annotations name."""
    is_class: bool


class Code:
    """The package's source under a folder. It is read as far as needed, and never run."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._module = cache(self._read_module)
        self._definition = cache(self._read_definition)
        self._linked = cache(self._link)

    def fingerprint(self, module: str, function: str) -> str:
        """Without the function's decorator and defaults: they choose a setting, which a result names by itself."""
        node = self._module(module).statements[function][-1]
        assert isinstance(node, ast.FunctionDef)
        arguments = [ast.Expr(each) for each in ast.walk(node.args) if isinstance(each, ast.arg)]  # type: ignore[arg-type]
        entry = self._described(module, [*arguments, *node.body])
        parts, todo = set(), [(entry, True)]
        seen: set[tuple[Place, bool]] = set()
        while todo:
            definition, is_run = todo.pop()
            # An annotation brings in classes. Of a type alias, only the classes that it names count.
            is_run = is_run or definition.is_class
            reached = {(place, False) for place in definition.hints}
            reached |= {(place, is_run) for place in definition.uses.values() if isinstance(place, tuple)}
            if is_run:
                parts.add(self._linked(definition))
            todo += [(self._definition(*place), is_run) for place, is_run in reached - seen]
            seen |= reached
        return digest(sorted(parts))[:8]

    def _link(self, definition: _Definition) -> str:
        """A digest of its syntax, and of what each name in it stands for."""
        meanings = {
            name: each if isinstance(each, str) else self._definition(*each).syntax
            for name, each in definition.uses.items()
        }
        return digest(definition.syntax, meanings)

    def _read_definition(self, module: str, name: str) -> _Definition:
        return self._described(module, self._module(module).statements[name])

    def _described(self, module: str, statements: list[ast.stmt]) -> _Definition:
        tree, uses, hints = ast.Module(statements, []), {}, set()
        for name, is_hint in _names(tree):
            meaning = self._meaning(module, name)
            if meaning and not is_hint:
                uses[name] = meaning
            elif isinstance(meaning, tuple):
                hints.add(meaning)
        files = _data_files(statements, self._module(module).file.parent)
        # An import inside a function is a module path too. What it brings is among `uses`.
        syntax = digest(syntax_digest(tree, without=(*_ANNOTATIONS, "module", "level")), files)
        return _Definition(syntax, uses, hints, isinstance(statements[-1], ast.ClassDef))

    def _meaning(self, module: str, dotted: str) -> Place | str | None:
        """What a name, perhaps with attributes, stands for in a module. None for a local or built-in name."""
        name, dot, rest = dotted.partition(".")
        found = self._module(module)
        if name in found.statements:
            return module, name
        if name not in found.imports:
            return None
        path = found.imports[name] + dot + rest
        module, *names = path.split(".")
        if module != _PACKAGE:
            return path
        while names and self._file(f"{module}.{names[0]}").is_file():
            module = f"{module}.{names.pop(0)}"
        return self._meaning(module, ".".join(names))

    def _file(self, module: str) -> Path:
        path = self._root.joinpath(*module.split("."))
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

    def _read_module(self, module: str) -> _Module:
        file = self._file(module)
        package = module if file.name == "__init__.py" else module.rpartition(".")[0]
        tree = ast.parse(file.read_bytes())
        statements: dict[str, list[ast.stmt]] = {}
        for statement in tree.body:
            for name in _defined_by(statement):
                statements.setdefault(name, []).append(statement)
        return _Module(file, statements, dict(_imports(tree, package)))


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    targets = [node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)]
    return {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}


def _imports(node: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Those inside functions too."""
    if isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), package)
        yield from ((alias.asname or alias.name, f"{base}.{alias.name}") for alias in node.names)
    elif isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    else:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, package)


def _names(tree: ast.AST) -> Iterator[tuple[str, bool]]:
    """Each dotted name, and whether it is in an annotation."""
    todo = [(tree, False)]
    while todo:
        node, is_hint = todo.pop()
        if dotted := _dotted(node):
            yield dotted, is_hint
        elif is_hint and isinstance(node, ast.Constant):
            yield from ((name, True) for name in re.findall(r"[\w.]+", str(node.value)))
        elif isinstance(node, ast.Subscript) and _dotted(node.value) == "Annotated":
            assert isinstance(node.slice, ast.Tuple)
            todo.append((node.slice.elts[0], is_hint))  # The rest is help.
        elif not (isinstance(node, ast.Subscript) and _dotted(node.value) == "Literal"):
            for field, value in ast.iter_fields(node):
                children = value if isinstance(value, list) else [value]
                todo += [(each, is_hint or field in _ANNOTATIONS) for each in children if isinstance(each, ast.AST)]


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        owner = _dotted(node.value)
        return f"{owner}.{node.attr}" if owner else ""
    return node.id if isinstance(node, ast.Name) else ""


def _data_files(statements: list[ast.stmt], folder: Path) -> list[str]:
    """The contents of the text files that a top-level assignment names, beside its module."""
    nodes = (node for each in statements if isinstance(each, ast.Assign) for node in ast.walk(each))
    names = (str(node.value) for node in nodes if isinstance(node, ast.Constant))
    files = (folder / name for name in names if re.fullmatch(r"[\w-]+\.txt", name))
    return [file.read_text("utf-8") for file in files if file.is_file()]
