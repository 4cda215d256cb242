"""What the dashboard remembers from one start to the next."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from store.files import write_whole
from store.ranking import View


@dataclass
class Preferences:
    benchmark: str = ""
    selected: str | None = None
    page: str = "results"
    dark: bool = True
    views: dict[str, View] = field(default_factory=dict)
    """By benchmark."""
    hidden: dict[str, list[str]] = field(default_factory=dict)
    """The hidden metric columns, by benchmark."""

    @classmethod
    def load(cls, home: Path) -> "Preferences":
        """Anything unreadable gives the defaults: nothing here is worth an error."""
        try:
            saved = json.loads((home / "view.json").read_bytes())
            return replace(cls(**saved), views={name: View(**view) for name, view in saved["views"].items()})
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return cls()

    def save(self, home: Path) -> None:
        with suppress(OSError):
            write_whole(home / "view.json", json.dumps(asdict(self)).encode())
