"""An example's image as text."""

import numpy as np
from rich.text import Text
from textual.widget import Widget

from store.db.margins import Array

_SHADES = " ░▒▓█"


class Picture(Widget):
    """Shows an image in half blocks or, without colour, in shades."""

    DEFAULT_CLASSES = "panel"

    def __init__(self, id: str, in_colour: bool) -> None:
        super().__init__(id=id)
        self._image: Array | None = None
        self._in_colour = in_colour

    def show(self, image: Array | None, title: str = "") -> None:
        self._image, self.border_title, self.display = image, title, image is not None
        self.refresh()

    def render(self) -> Text:
        return Text() if self._image is None else draw_picture(self._image, *self.size, self._in_colour)


def draw_picture(image: Array, width: int, height: int, in_colour: bool) -> Text:
    """`image` is uint8, height × width × 1 or 3. A cell shows two pixels, or one shade where there is no colour."""
    scale = min(width / image.shape[1], 2 * height / image.shape[0])
    scale = int(scale) or scale
    rows, columns = (
        (np.arange(max(2, int(size * scale))) / max(scale, 1e-9)).astype(int).clip(max=size - 1)
        for size in image.shape[:2]
    )
    pixels = np.broadcast_to(image, (*image.shape[:2], 3))[rows][:, columns]
    lines = []
    for upper, lower in zip(pixels[::2], pixels[1::2], strict=False):
        if in_colour:
            cells = (
                ("▀", f"#{bytes(top).hex()} on #{bytes(bottom).hex()}")
                for top, bottom in zip(upper, lower, strict=True)
            )
            lines.append(Text.assemble(*cells))
        else:
            brightness = (upper.mean(1) + lower.mean(1)) / 512
            lines.append(Text("".join(_SHADES[int(each * len(_SHADES))] for each in brightness)))
    return Text("\n").join(lines)
