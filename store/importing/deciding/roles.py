"""Decides which rows are references: from the user's answer, else a column of roles, else the method's name."""

import re

import polars as pl

from store.db.results import ROLES
from store.importing.options import Options, Question
from store.importing.vocabulary import names

ROLE_MEANINGS = {
    "method": "a method, which is ranked",
    "original": "a reference: nothing unlearned",
    "retrain": "a reference: retrained without the forget set",
}

_STATED = {**{role: role for role in ROLES}, "oracle": "retrain", "false": "method", "0": "method", "no": "method"}
_PHRASES = [each for kind, listed in names.ROLE_NAMES.items() if kind not in ("qualifier", "method") for each in listed]
# Where every run has a name of its own, this leaves few for Python to look at.
_WORTH_A_LOOK = "(?i)" + "|".join(phrase.replace(" ", r"[\W_]*") for phrase in _PHRASES)


def roles_of(methods: pl.Series, stated: pl.Series | None, options: Options, is_ours: bool) -> pl.Series:
    """`stated` is the table's column of roles, or of marks for references, if it has one."""
    distinct = methods.unique(maintain_order=True)
    said = {}
    for subject in options.subjects("role"):
        for name in distinct.filter(distinct.str.to_lowercase() == subject.lower()):
            said[name] = options.get("role", subject) or "method"
    is_likely = distinct.str.contains(_WORTH_A_LOOK) | distinct.str.to_lowercase().is_in(names.CELLS["absent"])
    likely = [] if is_ours else distinct.filter(is_likely).to_list()
    by_name = _roles_by_name(likely, said, has_role_column=stated is not None)
    roles = methods.replace_strict(by_name, default="method", return_dtype=pl.String)
    if stated is not None:
        lowered = stated.str.to_lowercase()
        is_reference = lowered.is_in(["true", "1", "yes", "reference"]).fill_null(False)
        roles = roles.set(is_reference & (roles == "method"), "original")
        roles = lowered.replace_strict(_STATED, default=None, return_dtype=pl.String).fill_null(roles)
    return methods.replace_strict(said, default=None, return_dtype=pl.String).fill_null(roles) if said else roles


def _roles_by_name(methods: list[str], said: dict[str, str], has_role_column: bool) -> dict[str, str]:
    """A name that only may be a reference is asked about."""
    roles = {name: role for name in methods if (role := names.reference_role(name))} | said
    retrains = [name for name, role in roles.items() if role == "retrain"]
    is_tofu = any(names.squashed(name).startswith("retain") for name in retrains)
    for name in methods:
        is_original = (retrains or has_role_column) and names.is_named(name, "original_beside_retrain")
        if is_original or (is_tofu and names.is_named(name, "original_beside_retain")):
            roles.setdefault(name, "original")
    present = {role for name, role in roles.items() if name not in said or not names.possible_roles(name)}
    # One answer holds for the names that differ only in a number, such as a seed.
    answered = {re.sub(r"\d+", "", name): role for name, role in said.items()}
    for name in methods:
        missing = names.possible_roles(name, present)
        if name in roles or has_role_column or not missing:
            continue
        if (role := answered.get(re.sub(r"\d+", "", name))) is None:
            choices = {role: ROLE_MEANINGS[role] for role in (*missing, "method", *ROLES)}
            raise Question(f"{name!r} may be a reference, which is not ranked. What is it?", ("role", name), choices)
        roles[name] = role
    return roles
