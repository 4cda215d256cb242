"""The forms in which a family takes a user's method, and the options that such a method then has."""

import ast
from dataclasses import dataclass, replace

from engine.config.argument_roles import MAIN_ROLES, SUPPLIED, Signature
from engine.config.family_modules import module_of
from engine.config.options import Option
from engine.errors import InputError

LOADER_BATCH = Option("batch_size", "int", 64, "examples in each batch of the loaders", low=1, high=1_000_000)


@dataclass(frozen=True)
class MethodForms:
    """What a family can give to a user's method."""

    roles: frozenset[str]
    """Besides the model and the forget and retain sets."""
    batch_size: int = 64
    loss_options: tuple[Option, ...] = ()
    """Those of the loop that trains with a user's loss. Without them, no function is taken for a loss."""
    marks: frozenset[str] = frozenset()
    """If there are any, a method is listed for the family only if it takes one of these roles or is a loss."""

    def is_loss(self, signature: Signature) -> bool:
        return bool(self.loss_options) and signature.is_like_a_loss

    def misfit(self, signature: Signature) -> str:
        """The first argument that the family cannot give, if any."""
        if signature.takes_batches and not self.loss_options:
            return signature.name_of("forget") or signature.name_of("retain")
        return next((name for name, role in signature.roles.items() if role not in {*MAIN_ROLES, *self.roles}), "")

    def suits(self, signature: Signature) -> bool:
        is_marked = not self.marks or self.is_loss(signature) or any(map(signature.takes, self.marks))
        return is_marked and not self.misfit(signature)

    def options(self, signature: Signature) -> tuple[Option, ...]:
        """The function's own, and then those of its loaders and of the loop that trains with a loss."""
        options = {argument.arg: _option(argument, default) for argument, default in signature.options}
        ours = self.loss_options if self.is_loss(signature) else ()
        for option in (*ours, replace(LOADER_BATCH, default=self.batch_size)):
            own = options.setdefault(option.name, option)
            if own.kind in ("int", option.kind):
                options[option.name] = replace(option, default=type(option.default)(own.default))
        return tuple(options.values())


def method_forms_of(family: str) -> MethodForms:
    """From its `options.py`. A family has them if any of its tasks has `takes_user_method`."""
    return module_of(family, "options").METHOD_FORMS


def loss_options(lr: float, epochs: int) -> tuple[Option, ...]:
    return (
        Option("lr", "float", lr, "AdamW's learning rate", low=0),
        Option("epochs", "int", epochs, "passes over the forget set", low=1, high=100_000),
        Option("weight_decay", "float", 0.0, "AdamW's weight decay", low=0),
    )


def args_option(name: str) -> Option:
    """An attribute of a method's `args`. It has no default, so a request holds only those that were set."""
    if name in SUPPLIED:
        raise InputError(f"Each call is given its own args.{name}. Use --{name} in place of --set {name}.")
    if not name.isidentifier():
        raise InputError(f"{name[:80]!r} cannot be an attribute of args. Use a name such as unlearn_lr.")
    return Option(name, "any", "", "an attribute of args; empty leaves it unset")


def _option(argument: ast.arg, default: ast.expr) -> Option:
    try:
        value = ast.literal_eval(default)
    except (ValueError, TypeError):
        value = None
    if type(value) is int and argument.annotation and ast.unparse(argument.annotation) == "float":
        value = float(value)
    if isinstance(value, bool | int | float | str):
        return Option(argument.arg, type(value).__name__, value)
    return Option(argument.arg, "python", ast.unparse(default), "a Python literal")
