"""Which of a user's method's first three arguments is the model, the forget loader and the retain loader."""

import ast
import re

from engine.errors import InputError

ROLES = ("model", "forget", "retain")
"""In the order that applies where the names do not tell."""

_WORDS = {
    "model": r"model|net|network|classifier|student",
    "forget": r"forget|forgetting|forgotten|unlearn|unlearning|del|delete|deleted|remove|removed|erase|poison|df|du|f",
    "retain": r"retain|retained|retaining|remain|remaining|remainder|keep|kept|clean|dr|r",
    "validation": r"val|valid|validation|test|testing|eval",
}
_LOADER = r"(data)?(loader|set|dl)?s?"
"""It may be joined to the word, as in retainloader."""
_NEGATIONS = {"non", "not", "no", "without"}


def argument_roles(function: ast.FunctionDef | ast.ClassDef) -> tuple[str, ...]:
    """Names decide where they tell, and the other arguments take the remaining roles in order."""
    assert isinstance(function, ast.FunctionDef)
    names = [argument.arg for argument in function.args.posonlyargs + function.args.args]
    defaults = dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
    told = {name: _role(name) for name in names[: len(ROLES)]}
    remedy = "Name its first three arguments model, forget_loader and retain_loader."
    for name, role in told.items():
        if isinstance(default := defaults.get(name), ast.Constant) and default.value is not None:
            raise InputError(f"{function.name} has the option {name} in the place of the model or a loader. {remedy}")
        if role == "validation":
            raise InputError(f"{function.name} takes {name}, but a method is given no validation data. {remedy}")
        if role and list(told.values()).count(role) > 1:
            raise InputError(f"Two arguments of {function.name} are named like the {role} argument. {remedy}")
    rest = iter(role for role in ROLES if role not in told.values())
    return tuple(role or next(rest) for role in told.values())


def order_note(function: ast.FunctionDef | ast.ClassDef) -> str:
    """Says which loader was which, where the names did not tell."""
    assert isinstance(function, ast.FunctionDef)
    names = [argument.arg for argument in function.args.posonlyargs + function.args.args]
    given = dict(zip(argument_roles(function), names, strict=False))
    if _role(given["forget"]) or _role(given["retain"]):
        return ""
    return f"By their order, {given['forget']} was given the forget set and {given['retain']} the retain set."


def _role(name: str) -> str | None:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    found = {role for role, said in _WORDS.items() if any(re.fullmatch(f"({said}){_LOADER}", word) for word in words)}
    for role in ("model", "validation"):  # As in unlearn_model and forget_test_loader.
        if role in found:
            return role
    if _NEGATIONS.intersection(words):
        return "retain" if found == {"forget"} else None
    return found.pop() if len(found) == 1 else None
