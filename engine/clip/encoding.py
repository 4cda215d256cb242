"""Embeds images and texts, and takes from the shelf whatever unchanged weights have made before."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from engine.clip.datasets import Portion
from engine.clip.network import Network
from engine.clip.shelf import Shelf
from engine.clip.towers import Towers
from engine.digest import digest

_BATCH = {"cpu": 8, "cuda": 128}


class Encoder:
    def __init__(self, network: Network, shelf: Shelf, precision: str) -> None:
        self.network, self.batch_size = network, _BATCH.get(network.device.type, _BATCH["cuda"])
        self._shelf, self._version = shelf, (network.version, precision)

    @torch.no_grad()
    def texts(self, texts: Sequence[str]) -> Tensor:
        """The original's embeddings."""
        key = f"clip/embeddings/{digest(self._version, texts)}"
        return self._shelf.part(key, f"{len(texts):,} texts", 0, lambda: self.network.texts(self.network.tokens(texts)))

    @torch.no_grad()
    def images(
        self, portion: Portion, towers: Towers | None, changed: set[str], report: Callable[[float], None]
    ) -> Iterator[Tensor]:
        """Each part's embeddings under the towers, whose `changed` parts are not the original's."""
        for part in portion.parts:

            def tell(share: float, part: int = part) -> None:
                report((part + share) / len(portion.parts))

            tell(0)
            if towers and "trunk" in changed:
                yield self._batched(portion, part, lambda inputs: towers.images(inputs[None])[0], tell)
            elif towers and "head" in changed:
                yield towers.head(self.trunk(portion, part, tell)[None])[0]
            else:
                yield self._original(portion, part, tell)

    @torch.no_grad()
    def trunk(self, portion: Portion, part: int, tell: Callable[[float], None]) -> Tensor:
        """The original's outputs, in half precision. A GPU makes them faster than a disk gives them back."""

        def make() -> Tensor:
            return self._batched(portion, part, self.network.trunk, tell).half()

        return self._shelf.part(*self._place("trunks", portion), part, make, self.network.device.type == "cpu")

    def _original(self, portion: Portion, part: int, tell: Callable[[float], None]) -> Tensor:
        place = self._place("embeddings", portion)
        return self._shelf.part(*place, part, lambda: self.network.head(self.trunk(portion, part, tell)))

    def _place(self, kind: str, portion: Portion) -> tuple[str, str]:
        return (
            f"clip/{kind}/{digest(self._version, portion.checksum)}",
            f"{len(portion):,} images of {portion.data.name}",
        )

    def _batched(
        self, portion: Portion, part: int, encode: Callable[[Tensor], Tensor], tell: Callable[[float], None]
    ) -> Tensor:
        outputs, batches = [], portion.images(part).split(self.batch_size)
        for done, images in enumerate(batches, start=1):
            outputs.append(encode(self.network.pixels.normalise(images)))
            tell(done / len(batches))
        return torch.cat(outputs)
