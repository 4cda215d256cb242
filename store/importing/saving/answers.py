"""Remembers the answers that each file was imported with, so that importing it again asks nothing."""

import json
from collections.abc import Sequence

from store.db.database import Store
from store.files import read_object, write_whole
from store.importing.deciding.choices import is_answer
from store.importing.options import Answers
from store.importing.plan import Item

_FILE_NAME = "import_answers.json"


def read_answers(store: Store) -> dict[str, Answers]:
    """By each file's identity. Whatever is damaged is left out, and so is asked again."""
    answers = {}
    for file, listed in (read_object(store.home / _FILE_NAME) or {}).items():
        try:
            answers[file] = {(option, subject): answer for option, subject, answer in listed}
        except (TypeError, ValueError):
            continue
    return {file: each for file, each in answers.items() if all(_is_sound(*answer) for answer in each.items())}


def remember_answers(store: Store, items: Sequence[Item]) -> None:
    """An answer that a file no longer needs is forgotten."""
    before = read_answers(store)
    changed = {item.identity: item.answers for item in items if item.answers != before.get(item.identity, {})}
    if not changed:
        return
    with store.write():
        listed = {
            file: [[*topic, answer] for topic, answer in answers.items()]
            for file, answers in (read_answers(store) | changed).items()
            if answers
        }
        write_whole(store.home / _FILE_NAME, json.dumps(listed).encode())


def _is_sound(topic: tuple[object, object], answer: object) -> bool:
    option, subject = topic
    return (
        isinstance(option, str) and isinstance(subject, str) and isinstance(answer, str) and is_answer(option, answer)
    )
