"""A digest of a live function and of all that it uses, which is the same in every session.

A pickle cannot serve, as it holds file names, line numbers, addresses and the order of sets. Nor can source text:
a REPL keeps none, and a script's file may have been edited since it started.
"""

import dis
import hashlib
import inspect
import pickle
import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from engine.errors import InputError
from engine.user_code.interactive import functions
from engine.user_code.interactive.functions import CachedFunction, is_importable

_PLAIN = (type(None), bool, int, float, complex, str, type(...), type(NotImplemented))
# Which of these the compiler writes depends on the layout, and on where the imports stand.
_NO_EFFECT = ("NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN")
_ABOUT_A_CLASS = ("__doc__", "__firstlineno__", "__module__", "__slotnames__", "__dict__", "__weakref__", "_abc_impl")


class Fingerprint:
    """Walks objects as pickle would, and notes the modules and functions on the way."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.functions: list[FunctionType] = []
        self._open: dict[int, int] = {}
        self._done: dict[int, tuple[object, str]] = {}
        """Each object is kept with its digest, so that no other takes its id."""

    def of(self, value: object) -> str:
        if type(value) in _PLAIN:
            return hex(value) if type(value) is int else ascii(value)
        if id(value) in self._open:
            return f"up {len(self._open) - self._open[id(value)]}"
        if id(value) not in self._done:
            self._open[id(value)] = len(self._open)
            text = "\0".join(self._parts(value))
            del self._open[id(value)]
            self._done[id(value)] = value, hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        return self._done[id(value)][1]

    def _parts(self, value: Any) -> Iterable[str]:
        kind = type(value)
        if kind in (bytes, bytearray, pickle.PickleBuffer):
            content = value.raw() if kind is pickle.PickleBuffer else value
            return ["bytes", hashlib.sha256(content).hexdigest()]
        if kind in (list, tuple):
            return [kind.__name__, *map(self.of, value)]
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(map(self.of, value))]
        if kind is dict:
            return ["dict", *(self.of(each) for pair in value.items() for each in pair)]
        if kind is CodeType:
            return self._code(value)
        if kind is TypeVar:
            return [repr(value)]
        if isinstance(value, ModuleType):
            if not functions.is_importable_module(value):
                raise pickle.PicklingError(f"the module {value.__name__} cannot be imported")
            return self._named(value.__name__, "")
        if isinstance(value, type | FunctionType | CachedFunction) and is_importable(value):
            return self._named(value.__module__, value.__qualname__)
        if isinstance(value, type):
            return self._class(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is CachedFunction:
            return ["cached", self.of(value.__wrapped__)]
        return self._instance(value)

    def _named(self, module: str, name: str) -> list[str]:
        self.modules.add(module)
        return [module, name]

    def _function(self, function: FunctionType) -> Iterator[str]:
        self.functions.append(function)
        home = functions.home_module(function)
        self.modules.update([home] if home else functions.inner_imports(function), functions.used_submodules(function))
        yield from map(self.of, (home, function.__code__, function.__defaults__, function.__kwdefaults__))
        yield self.of(vars(function))
        for name, value in [*functions.used_globals(function).items(), *functions.closure_values(function).items()]:
            try:
                yield f"{name}={self.of(value)}"
            except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
                raise InputError(
                    f"{function.__name__} uses {name}, which cannot be sent to a job: {error}. "
                    "Make it inside the function."
                ) from None

    def _code(self, code: CodeType) -> Iterator[str]:
        """Its instructions, without line numbers or docstrings. A jump's target is counted among those kept."""
        bytecode = dis.Bytecode(code)
        kept: list[dis.Instruction] = []
        for each in bytecode:
            if each.opname == "STORE_NAME" and each.argval in _ABOUT_A_CLASS:
                kept.pop()
            elif each.opname not in _NO_EFFECT:
                kept.append(each)
        offsets = [each.offset for each in kept]
        for each in kept:
            argument = each.argval
            if each.opcode in dis.hasjrel:
                argument = bisect_left(offsets, each.argval)
            elif each.opcode in dis.hasconst:  # Python 3.11's dis does not look up the names of keyword arguments.
                argument = code.co_consts[each.arg or 0]
            yield f"{each.opname.replace('LOAD_METHOD', 'LOAD_ATTR')} {self.of(argument)}"
        handlers = bytecode.exception_entries  # type: ignore[attr-defined]
        yield repr([[bisect_left(offsets, at) for at in (each.start, each.end, each.target)] for each in handlers])
        arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames
        yield repr((arguments, code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)))

    def _class(self, kind: type) -> list[str]:
        if kind.__module__ == "builtins":  # Such as NoneType, which has no name there.
            return [repr(kind)]
        members = {name: value for name, value in sorted(vars(kind).items()) if name not in _ABOUT_A_CLASS}
        return ["class", kind.__name__, *map(self.of, (type(kind), kind.__bases__, members))]

    def _instance(self, value: Any) -> list[str]:
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):  # Its pickle holds its address.
            flat = value.detach().cpu().to_dense().resolve_conj().flatten()
            content = flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
            about = type(value), str(value.dtype), tuple(value.shape), value.requires_grad, vars(value)
            return [self.of(about), hashlib.sha256(content).hexdigest()]
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            module = pickle.whichmodule(value, reduced)  # type: ignore[attr-defined]
            if module == "__main__":
                raise pickle.PicklingError(f"a {type(value).__name__} is pickled by its name")
            return self._named(module, reduced)
        if isinstance(value, set | frozenset):
            return [self.of(type(value)), self.of(set(value)), self.of(reduced[2:])]
        return [self.of(list(part) if isinstance(part, Iterator) else part) for part in reduced]
