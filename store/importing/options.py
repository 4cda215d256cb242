"""What the user says about an import, and what the import has to ask."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import quote

from store.errors import StoreError

Topic = tuple[str, str]
"""An option's name and its subject, such as a column. The subject is empty where it holds for everything."""


@dataclass
class Options:
    answers: dict[Topic, str] = field(default_factory=dict)
    """docs/import.md lists them under the names of the command's options."""
    _consulted: set[Topic] = field(default_factory=set, init=False)

    def get(self, option: str, *subjects: str) -> str | None:
        """The answer about any of these names for one thing, else the general one. Case is ignored."""
        for subject in (*subjects, ""):
            for topic, answer in self.answers.items():
                if topic[0] == option and topic[1].casefold() == subject.casefold():
                    self._consulted.add(topic)
                    return answer
        return None

    def unused(self) -> list[Topic]:
        """Answers about something that no file has."""
        return [topic for topic in self.answers if topic[1] and topic not in self._consulted]


class Question(StoreError):
    """A file can be read in several ways, and only the user knows which is right."""

    def __init__(self, text: str, topic: Topic, choices: Mapping[str, str]) -> None:
        """`choices` gives each answer its meaning."""
        option, subject = topic
        flags = (f"--{option} {quote(f'{subject}={answer}' if subject else answer)}" for answer in choices)
        super().__init__(f"{text}\nAdd {' or '.join(flags)}.")
        self.text, self.topic, self.choices = text, topic, choices


class NoResults(StoreError):
    """The file is of another kind. Within a folder it is passed over."""
