"""Gives any function a FILE.py:FUNCTION, by saving it to a file if it has none."""

import ast
import base64
import inspect
import io
import keyword
import marshal
import pickle
import sys
import textwrap
import tokenize
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from engine.config.saved_function import SavedFunction, pickle_beside
from engine.config.snapshot import installed_place, is_library
from engine.config.source import Source
from engine.digest import digest
from engine.errors import InputError
from engine.user_code.interactive import functions
from engine.user_code.interactive.fingerprint import Fingerprint
from engine.user_code.interactive.functions import CachedFunction, is_importable
from engine.user_code.interactive.restoring import Restorer

_LARGEST_INLINE_PICKLE = 2 << 20
_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")
_ABOUT = "# The line above holds what runs. The rest is for reading, and editing it has no effect on the code."


def source_of(function: Callable[..., Any], role: str, folder: Path) -> Source:
    """`role` is method, model or data. A saved file goes into `folder`."""
    written = _as_written(function)
    if source := _in_its_own_file(function, written):
        return source
    name, walk = _name_of(written), Fingerprint()
    try:
        fingerprint, definition, pickled = walk.of(function), _definition(name, written), _pickled(function)
    except (TypeError, ValueError, AttributeError, RuntimeError, pickle.PicklingError) as error:
        raise InputError(f"{name} cannot be sent to a job: {error}. Define it in a .py file.") from None
    folders = list(dict.fromkeys(str(Path(entry).resolve()) for entry in sys.path))
    # The stem is how a row tells this function from a built-in method of its name.
    stem = "interactive" if role == "method" else f"interactive_{role}"
    file = folder / digest(name, role, fingerprint, folders, definition) / f"{stem}.py"
    is_inline = len(pickled) <= _LARGEST_INLINE_PICKLE
    saved = SavedFunction(name, fingerprint, folders, base64.b64encode(pickled).decode() if is_inline else "")
    imports = "\n".join(f"import {module}" for module in sorted(walk.modules) if _is_module_name(module))
    helpers = (_source_text(each) for each in walk.functions if _is_helper(each, name))
    text = "\n\n".join([f"{saved.line}\n{_ABOUT}", imports, *filter(None, helpers), definition])
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, file.name)
        draft.write_text(f"{text}\n", "utf-8")
        file.parent.mkdir(exist_ok=True)
        if not is_inline:
            pickle_beside(draft).write_bytes(pickled)
            pickle_beside(draft).replace(pickle_beside(file))
        draft.replace(file)
    return Source(file, name)


def _as_written(function: Any) -> Any:
    """What a decorator without functools.wraps was applied to: a function inside it, whose name now stands for it."""
    if type(function) is FunctionType and not hasattr(function, "__wrapped__"):
        for inner in functions.closure_values(function).values():
            if type(inner) is FunctionType and inner.__globals__.get(inner.__name__) is function:
                return inner
    return function


def _in_its_own_file(function: Any, written: Any) -> Source | None:
    """A function at the top of a local module is the one that the command line knows, with the same version."""
    module, name = sys.modules.get(getattr(written, "__module__", None) or ""), getattr(written, "__name__", "")
    if not functions.is_importable_module(module) or getattr(module, name, None) is not function:
        return None
    package = installed_place(written.__module__.partition(".")[0])
    if package and is_library(package):
        return None
    source = Source(Path(getattr(module, "__file__", None) or "").resolve(), name)
    try:
        source.definition()
    except InputError:
        return None
    return source


def _name_of(function: Any) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    name = getattr(function, "__name__", type(function).__name__)
    return name if _is_module_name(name) and "." not in name else "unnamed"


def _is_module_name(name: str) -> bool:
    return all(word.isidentifier() and not keyword.iskeyword(word) for word in name.split("."))


def _is_helper(function: FunctionType, name: str) -> bool:
    return function.__name__ != name and not functions.home_module(function) and "." not in function.__qualname__


def _source_text(function: Any) -> str:
    """Empty where Python has kept none."""
    with suppress(OSError, TypeError, SyntaxError, IndexError, tokenize.TokenError):
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        if isinstance(node, ast.FunctionDef) and node.name == function.__name__:
            return ast.unparse(node)
    return ""


def _definition(name: str, function: Callable[..., Any]) -> str:
    """A `def` with the defaults that the function has now, since `lr=LR` in its source does not tell them."""
    signature = inspect.signature(function)
    parameters = [
        each.replace(default=_default(each.default), annotation=_annotation(each.annotation))
        for each in signature.parameters.values()
    ]
    node: Any = ast.parse(f"def {name}{inspect.Signature(parameters)}: ...").body[0]
    if text := _source_text(function.func if isinstance(function, partial) else function):
        written: Any = ast.parse(text).body[0]
        node.body, node.decorator_list = written.body, written.decorator_list
    return ast.unparse(node)


class _Word(str):
    """A signature shows it without quotes."""

    def __repr__(self) -> str:
        return self


def _default(value: Any) -> object:
    """A default that is no literal is shown by name. The function itself keeps it."""
    if value is inspect.Parameter.empty:
        return value
    if getattr(value, "shape", None) == () and type(value).__module__ == "numpy":
        value = value.item()
    with suppress(ValueError, SyntaxError, TypeError):
        if not isinstance(ast.literal_eval(repr(value)), set):
            return value
    return _Word(_name_of(value))


def _annotation(hint: object) -> object:
    if hint is inspect.Parameter.empty:
        return hint
    name = hint if isinstance(hint, str) else getattr(hint, "__name__", "")
    return _Word(name) if _is_module_name(name) else inspect.Parameter.empty


def _pickled(function: Callable[..., Any]) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(function)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves functions and modules to `Restorer`. cloudpickle's own would take our `engine` for the user's."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return Restorer.module, (value.__name__,)
        if type(value) is CachedFunction and not is_importable(value):
            return Restorer.cached, (value.__wrapped__, value.cache_parameters())
        if type(value) is not FunctionType or is_importable(value):
            return super().reducer_override(value)
        scope = functions.home_module(value) or id(value.__globals__)
        state = {
            "modules": functions.used_submodules(value),
            "globals": functions.used_globals(value),
            "closure": functions.closure_values(value),
            "attributes": {name: getattr(value, name) for name in _ATTRIBUTES},
        }
        cells = [id(cell) for cell in value.__closure__ or ()]
        code = marshal.dumps(value.__code__)  # cloudpickle would drop its file's name, which tracebacks show.
        return Restorer.function, (code, scope, cells), state, None, None, Restorer.fill
