"""A text example, with each token shaded by its KLoM or its gap to retraining."""

from collections.abc import Sequence

from rich.text import Text
from textual.color import Color
from textual.widgets import Static

from tui.formatting.text import plain

_FULL_SHADE = 10.0
_UNDERLINED_FROM = 5.0
_PROMPT_CHARACTERS = 160


class ShadedText(Static):
    """Shows the end of a prompt, and then the scored tokens."""

    DEFAULT_CLASSES = "panel"

    def show(self, prompt: str, tokens: Sequence[str], scores: Sequence[float], measure: str) -> None:
        colours = self.app.theme_variables
        background, hot = Color.parse(colours["background"]), Color.parse(colours["error"])
        cut = "…" if len(prompt) > _PROMPT_CHARACTERS else ""
        text = Text.assemble((cut + plain(prompt[-_PROMPT_CHARACTERS:]), colours["muted"]))
        for token, score in zip(tokens, scores, strict=True):
            shade = background.blend(hot, 0.6 * min(1, max(0, score) / _FULL_SHADE))
            emphasis = " bold underline" if score >= _UNDERLINED_FROM else ""
            text.append(plain(token), f"on {shade.hex}{emphasis}")
        self.border_title = f"text, shaded by {measure}"
        self.border_subtitle = f"underlined from {_UNDERLINED_FROM:g}"
        self.update(text)
