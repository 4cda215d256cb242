"""What each argument of a user's method is given, as its name tells."""

import ast
import re
from dataclasses import dataclass

from engine.errors import InputError

MAIN_ROLES = ("model", "forget", "retain")
"""In the order that applies where the names do not tell."""
SUPPLIED = ("seed", "device")
"""Arguments that each member's call is given, and that are therefore not options."""

_WORDS = {
    "model": r"model|net|network|classifier|student",
    "forget": r"forget|forgetting|forgotten|unlearn|unlearning|del|delete|deleted|remove|removed|erase|poison|df|du|f",
    "retain": r"retain|retained|retaining|remain|remaining|remainder|keep|kept|clean|dr|r",
    "validation": r"val|valid|validation|test|testing|eval",
}
"""One such word in a name is enough."""
_LOADER = r"(data)?(loader|set|dl)?s?"
"""It may be joined to the word, as in retainloader."""
_NAMES = {
    "validation": f"({_WORDS['validation']}){_LOADER}",
    "loaders": r"(unlearn)?(data)?loaders|dls",
    "criterion": r"criterion|lossfn|lossfunction",
    "args": r"args|cfg|config|opts",
    "tokenizer": r"tokeni[sz]er|tok",
    "reference": r"(ref|reference|frozen|teacher|original)(model|net)?",
    "prompts": r"prompts",
    "class_names": r"classnames",
}
"""These must be the whole name, without its underscores."""
_NEGATIONS = {"non", "not", "no", "without"}
_REMEDY = (
    "Name its first three arguments model, forget_loader and retain_loader or, for a loss, "
    "model, forget_batch and retain_batch."
)


@dataclass(frozen=True)
class Signature:
    """The arguments of a user's method that are given something other than an option."""

    function: str
    roles: dict[str, str]
    """By the argument's name, in their order."""
    by_position: int
    """So many are passed by position, because a decorator's wrapper may have other names for them."""
    options: tuple[tuple[ast.arg, ast.expr], ...]
    """The other arguments, with their defaults."""

    def takes(self, role: str) -> bool:
        return role in self.roles.values()

    def name_of(self, role: str) -> str:
        return next((name for name, each in self.roles.items() if each == role), "")

    @property
    def takes_batches(self) -> bool:
        return "batch" in self._data_words

    @property
    def is_like_a_loss(self) -> bool:
        """Its data is named as batches or inputs, or else the function is named as a loss."""
        if any(word.endswith(("loader", "loaders", "dl")) for word in self._data_words) or self.takes("loaders"):
            return False
        return self.takes_batches or "inputs" in self._data_words or "loss" in _words(self.function)

    @property
    def order_note(self) -> str:
        """Says which data was which, where the names did not tell."""
        forget, retain = self.name_of("forget"), self.name_of("retain")
        if not (forget and retain) or _main_role(forget) or _main_role(retain):
            return ""
        return f"By their order, {forget} was given the forget set and {retain} the retain set."

    @property
    def _data_words(self) -> list[str]:
        return _words(f"{self.name_of('forget')} {self.name_of('retain')}")


def read_signature(function: ast.FunctionDef | ast.ClassDef) -> Signature:
    """Names decide where they tell, and the other arguments take the remaining main roles in order."""
    wrong = f"{function.name} must be a function of (model, forget_loader, retain_loader)"
    if not isinstance(function, ast.FunctionDef):
        raise InputError(f"{wrong}.")
    plain = function.args.posonlyargs + function.args.args
    arguments = {each.arg: each for each in plain + function.args.kwonlyargs if each.arg not in SUPPLIED}
    defaults = _defaults(function.args)
    roles = _roles(function.name, list(arguments), defaults, first=[each.arg for each in plain[: len(MAIN_ROLES)]])
    if "model" not in roles.values() or {"forget", "retain", "loaders"}.isdisjoint(roles.values()):
        raise InputError(f"{wrong}.")
    lacking = [name for name in arguments if name not in roles and name not in defaults]
    # Unlearn-Saliency's decorator passes an optimiser and the epoch itself, and its wrapper takes the others.
    if lacking and not (function.decorator_list and "args" in roles.values()):
        raise InputError(f"{wrong}, with a default for any other argument. {lacking[0]} has none.")
    passed = [each.arg for each in plain if each.arg not in lacking]
    by_position = next((at for at, name in enumerate(passed) if name not in roles), len(passed))
    options = tuple((each, defaults[name]) for name, each in arguments.items() if name not in (*roles, *lacking))
    return Signature(function.name, roles, by_position, options)


def _defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    pairs = [
        *zip(reversed(arguments.posonlyargs + arguments.args), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {argument.arg: default for argument, default in pairs if default is not None}


def _roles(function: str, names: list[str], defaults: dict[str, ast.expr], first: list[str]) -> dict[str, str]:
    """An argument with a default is an option, unless that is None and the method needs the argument."""
    constants = {name: each.value for name, each in defaults.items() if isinstance(each, ast.Constant)}
    told = {name: _role(name) for name in first if name in names and constants.get(name) is None}
    if "model" not in told.values():  # As in (original_model, forget, retain).
        told = {name: _main_role(name) if role == "reference" else role for name, role in told.items()}
    for name, role in told.items():
        if role and role != "validation" and list(told.values()).count(role) > 1:
            raise InputError(f"Two arguments of {function} are named like the {role} argument. {_REMEDY}")
        if role == "validation" and not _whole_name_role(name):
            raise InputError(f"{function} takes {name}, but the only validation data is the whole set, val_loader.")
    is_plain = set(told.values()) <= {None, *MAIN_ROLES} and "batch" not in _words(" ".join(told))
    for name in (name for name in names if name not in first):
        if name in defaults and (is_plain or constants.get(name, ...) is not None):
            continue
        role = _whole_name_role(name)
        if not role and "loaders" not in told.values() and _main_role(name) in MAIN_ROLES:
            role = _main_role(name)
        if role == "validation" or (role and role not in told.values()):
            told[name] = role
        elif name not in defaults:
            told[name] = None
    wanted = MAIN_ROLES[:1] if "loaders" in told.values() else MAIN_ROLES
    left = [role for role in wanted if role not in told.values()]
    untold = [name for name, role in told.items() if role is None]
    by_order = dict(zip(untold, left, strict=False))
    unclear = [name for name, role in by_order.items() if role != "model"]
    if unclear and len(untold) < len(left):
        if option := next((name for name in first if constants.get(name) is not None), None):
            raise InputError(f"{function} has the option {option} in the place of the model or a loader. {_REMEDY}")
        raise InputError(f"{function} takes one set, and the name {unclear[0]} does not tell which. {_REMEDY}")
    told |= by_order
    return {name: role for name, role in told.items() if role}


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _role(name: str) -> str | None:
    return _whole_name_role(name) or _main_role(name)


def _whole_name_role(name: str) -> str | None:
    return next((role for role, said in _NAMES.items() if re.fullmatch(said, name.lower().replace("_", ""))), None)


def _main_role(name: str) -> str | None:
    words = _words(name)
    found = {role for role, said in _WORDS.items() if any(re.fullmatch(f"({said}){_LOADER}", word) for word in words)}
    for role in ("model", "validation"):  # As in unlearn_model and forget_test_loader.
        if role in found:
            return role
    if _NEGATIONS.intersection(words):
        return "retain" if found == {"forget"} else None
    return found.pop() if len(found) == 1 else None
