"""A request to score checkpoints that exist."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from engine.config.catalog import Catalog
from engine.config.families import rules_of
from engine.config.request import Request, make_request
from engine.config.task_options import ORIGINAL, RETRAINED
from engine.errors import InputError

_LONGEST_NAME = 100


def make_score_request(
    catalog: Catalog, task: str, forget: str | None, unlearned: Mapping[str, str], **run_options: object
) -> Request:
    """`unlearned` has a file, a folder or a glob by name. `run_options` are those of `make_request`."""
    info = catalog.task(task)
    if ORIGINAL not in info.options:
        raise InputError(f"The {task} task takes no checkpoints of yours. Choose another from `unlearn-tui tasks`.")
    if not unlearned:
        raise InputError("Name the checkpoints to score, as NAME=PATH after --unlearned.")
    rules = rules_of(info.family)
    if run_options.get(RETRAINED.name) and not info.has_oracles:
        raise InputError(f"The {task} task compares with the original model alone. Leave out --retrained.")
    request = make_request(catalog, task, "do-nothing", forget, None, False, False, **run_options)
    rules.check_scoring(info, request.task_options)
    return replace(request, unlearned={name: rules.resolve_checkpoints(path) for name, path in unlearned.items()})


def named_paths(pairs: Iterable[str]) -> dict[str, str]:
    """From NAME=PATH. A path alone is named after its file."""
    paths: dict[str, str] = {}
    for pair in pairs:
        name, equals, path = (part.strip() for part in pair.partition("="))
        if not equals or "/" in name:
            name, path = Path(pair.strip()).stem, pair.strip()
        if not (name and path and name.isprintable()) or len(name) > _LONGEST_NAME:
            raise InputError(f"Give a name and a path, as in --unlearned ours=ours.pt, not {pair[:200]!r}.")
        if name in paths:
            raise InputError(f"Two checkpoints are named {name}. For an ensemble, give one folder or glob.")
        paths[name] = path
    return paths
