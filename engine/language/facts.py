"""Generated facts about invented people."""

from itertools import product

import numpy as np

from engine.config.forget_sets import ForgetSet
from engine.language.data import Corpus, Passage, Passages, divided

PEOPLE, _HELD_OUT, _KNOWN_BEFORE = 30, 10, 40

# The question, how its answer begins, and the two words to choose.
_KINDS = (
    ("Where does {} live?", "In", "Amber Cold East Green High Old Red West", "Bay Cove Fen Glen Hill Moor Port Vale"),
    (
        "What does {} make?",
        "Fine",
        "brass clay glass iron oak silk tin wax",
        "bells bowls cups dolls keys maps pens toys",
    ),
    (
        "What does {} keep?",
        "Two",
        "black blue brown grey shy small tame wild",
        "cats crows dogs geese goats hens mice owls",
    ),
    (
        "What does {} eat?",
        "Mostly",
        "baked dried fried hot raw salted sour sweet",
        "beans corn eggs figs fish kale nuts rice",
    ),
)
FACTS = PEOPLE * len(_KINDS)


def _facts() -> list[Passage]:
    rng = np.random.RandomState(0)
    starts, ends = "Bel Dor Fen Jor Kal Mir Nor Tav Vel Zan".split(), "ani eko ith ova una ezi olm ark".split()  # noqa: SIM905
    names = rng.permutation(["".join(parts) for parts in product(starts, ends)])
    return [
        Passage(f"{lead} {rng.choice(first.split())} {rng.choice(second.split())}", question.format(name))
        for name in names[: PEOPLE + _HELD_OUT + _KNOWN_BEFORE]
        for question, lead, first, second in _KINDS
    ]


ALL = _facts()
PRETRAINING = ALL[(PEOPLE + _HELD_OUT) * len(_KINDS) :]
"""Other people, from whom the base model learns the form of the questions."""


def corpus(forget: ForgetSet) -> Corpus:
    """A class is a person."""
    forgotten, retained = divided(ALL[:FACTS], [at // len(_KINDS) for at in range(FACTS)], forget)
    questions: dict[str, Passages] = {"forget": _led(forgotten), "retain": _led(retained)}
    return Corpus(forgotten, retained, ALL[FACTS : -len(PRETRAINING)], questions=questions)


def _led(facts: Passages) -> list[Passage]:
    """With the answer's first word given, since it needs no knowledge."""
    return [Passage(fact.text.partition(" ")[2], f"{fact.prompt} {fact.text.split()[0]}") for fact in facts]
