"""What the user says about an import, and what the import has to ask."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import quote

from store.errors import StoreError
from store.importing.vocabulary.names import bare_name

Topic = tuple[str, str]
"""An option's name and its subject, such as a column. The subject is empty where it holds for everything."""
Answers = dict[Topic, str]

ASK_AGAIN = ("ask-again", "")
"""The topic under which a form offers to forget the remembered answers."""

_SHARED_USES = ("config", "group", "metric", "ignore")


@dataclass
class Options:
    """The answers that hold for an import. docs/import.md lists them under the names of the command's options."""

    answers: Answers = field(default_factory=dict)
    remembered: Answers = field(default_factory=dict)
    """From an earlier import of the file. They count where `answers` has nothing to say."""
    used: Answers = field(default_factory=dict, init=False)
    """Those of either kind that have been looked up."""

    def for_file(self, remembered: Answers) -> "Options":
        """Only one column can be the method, or a known metric, so a new choice of it ends the old one."""
        taken = {use for (option, _), use in self.answers.items() if option == "column" and use not in _SHARED_USES}
        kept = {topic: use for topic, use in remembered.items() if topic[0] != "column" or use not in taken}
        return Options(self.answers, kept)

    def get(self, option: str, *subjects: str) -> str | None:
        """The answer about any of these names for one thing, else the general one. Case is ignored."""
        for answers in (self.answers, self.remembered):
            for subject in (*subjects, ""):
                for topic, answer in answers.items():
                    if topic[0] == option and topic[1].casefold() == subject.casefold():
                        self.used[topic] = answer
                        return answer
        return None

    def about_column(self, option: str, *names: str) -> str | None:
        return self.get(option, *names, *map(bare_name, names))

    def subjects(self, option: str) -> list[str]:
        """What this option has been given for."""
        return [subject for name, subject in self.remembered | self.answers if name == option and subject]

    def is_given_now(self, option: str, *subjects: str) -> bool:
        wanted = {subject.casefold() for subject in subjects}
        return any(name == option and subject.casefold() in wanted for name, subject in self.answers)


def as_flag(topic: Topic, answer: str) -> str:
    """As it is typed on the command line."""
    option, subject = topic
    return f"--{option} {quote(f'{subject}={answer}' if subject else answer)}"


class Question(StoreError):
    """A file can be read in several ways, and only the user knows which is right."""

    def __init__(self, text: str, topic: Topic, choices: Mapping[str, str]) -> None:
        """`choices` gives each answer its meaning."""
        super().__init__(f"{text}\nAdd {' or '.join(as_flag(topic, answer) for answer in choices)}.")
        self.text, self.topic, self.choices = text, topic, choices


class NoResults(StoreError):
    """The file is of another kind. Within a folder it is passed over."""


def per_example_log(name: str) -> str:
    """The message for a file that has a value of `name` for each example."""
    return (
        f"It is a per-example log: it has {name!r} for each example, and not figures for each run. "
        "Import the run's summary, or a table of its means."
    )
