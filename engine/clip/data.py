"""A data set's classes, and the images that are chosen from it, at a size that the model takes."""

import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engine.clip.feature_cache import FeatureCache
from engine.clip.names import CLASS_NAMES, NamedDataSet
from engine.clip.network import ClipNetwork
from engine.digest import digest
from engine.downloads import Downloader
from engine.errors import InputError
from engine.images.archives import DOWNLOADS
from engine.images.arrays import checked_inputs, checked_labels
from engine.images.files import DAMAGE, damaged, stamp
from engine.images.listing import Listing, opened
from engine.images.readers import open_data

Positions = NDArray[np.int64]

PART = 128
"""Images that are decoded, encoded and cached together."""

_REVISION = 1
"""Raise it when a change of code alters what is read: it keys the cache."""
_OBJECTNET_BORDER = 2


class DataSet:
    """Its files are opened only for what the cache lacks."""

    def __init__(
        self, named: NamedDataSet, downloader: Downloader, feature_cache: FeatureCache, tests_only: bool
    ) -> None:
        self.name, self.feature_cache, self._tests_only = named.name, feature_cache, tests_only
        self.path = named.path or downloader.fetch(replace(DOWNLOADS[named.name], instead=f"{named.name}=PATH"))
        self._open: ExitStack | None = None
        self.version = digest(_REVISION, self.name, stamp(self.path), tests_only)
        feature_cache.report(f"reading {self.name}", 0)
        index = feature_cache.record(f"clip/data/{self.version}", f"{self.name}'s classes", self._index)
        self.names: list[str] = index["names"]
        self.folders: list[str] = index["folders"]
        self.labels: list[Positions] = [np.array(each, np.int64) for each in index["labels"]]
        """The training images' and the test images'; or only one list."""

    def close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None
            del self._listing

    def decode(self, split: int, positions: Positions, network: ClipNetwork) -> Tensor:
        """uint8, images × height × width × 3. Small squares of one size stay as they are."""
        from PIL import Image

        inputs = self._listing.splits[split].inputs
        border = _OBJECTNET_BORDER if self._listing.layout == "objectnet" else 0
        height, width = network.pixels.size

        def is_small(image: Any) -> bool:
            return image.height == image.width <= height == width

        def read(source: Any) -> Any:
            if isinstance(source, np.ndarray):
                image = Image.fromarray(source.squeeze(2) if source.shape[2] == 1 else source).convert("RGB")
            else:
                with opened(*source) as file:
                    image = file.convert("RGB").crop((border, border, file.width - border, file.height - border))
            return image if is_small(image) else network.fitted(image)

        if isinstance(inputs, list):
            try:
                sources: Any = [(f"{inputs[at].name} in {self.path}", inputs[at].read()) for at in positions]
            except DAMAGE as error:
                raise damaged(self.path, error) from None
        else:
            sources = checked_inputs(inputs[positions], self.name).numpy()
            if sources.dtype != np.uint8:
                raise InputError(f"CLIP takes images with values from 0 to 255 as integers, and {self.path} has none.")
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            images = list(pool.map(read, sources))
        if len({image.size for image in images}) > 1:
            images = [network.fitted(image) for image in images]
        return torch.from_numpy(np.stack(images))

    @cached_property
    def _listing(self) -> Listing:
        stack = ExitStack()
        listing = stack.enter_context(open_data(self.path, self._tests_only))
        self._open = stack
        return listing

    def _index(self) -> dict[str, Any]:
        listing = self._listing
        if self.name == "objectnet" and listing.layout != "objectnet":
            raise InputError(f"{self.path} lacks ObjectNet's mappings. Name the folder that holds images and mappings.")
        splits = listing.splits[-1:] if self._tests_only else listing.splits
        listing.splits = splits
        labels = [checked_labels(each, len(inputs), str(self.path)).tolist() for inputs, each in splits]
        if not all(labels):
            raise InputError(f"{self.path} has no images.")
        names = _class_names(self.name, listing, max(map(max, labels)) + 1)
        if names is None:
            raise InputError(
                f"{self.path} does not name all its classes, and CLIP needs their names. Put them in classes.txt "
                "in its folder, one a line, or say which data set it is, as in cifar10=PATH."
            )
        if len(names) < 2:
            raise InputError(f"{self.path} has only one class, which leaves CLIP nothing to choose from.")
        return {"names": names, "folders": listing.folders, "labels": labels}


@dataclass(frozen=True)
class ImageSubset:
    """Some images of a data set. Making one decodes them, so that a damaged file shows before any work."""

    data: DataSet
    split: int
    positions: Positions
    network: ClipNetwork

    def __post_init__(self) -> None:
        self.checksum  # noqa: B018

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def parts(self) -> range:
        return range(-(-len(self) // PART))

    @cached_property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.data.labels[self.split][self.positions])

    @cached_property
    def checksum(self) -> str:
        """Of the pixels, so it does not depend on the files' format or place."""

        def make() -> str:
            sums = []
            for part in self.parts:
                self.data.feature_cache.report(f"reading {self.data.name}", part / len(self.parts))
                images = self.images(part).cpu()
                if part == 0:
                    self.data.feature_cache.check_room(images[0].nbytes * (len(self) - len(images)))
                sums.append((*images.shape, zlib.crc32(images.numpy().data)))
            return digest(sums)

        return self.data.feature_cache.record(f"clip/data/{digest(self._key)}", f"{self.data.name}'s checksum", make)

    @property
    def fingerprint(self) -> str:
        return digest(self.checksum, self.labels.tolist(), self.data.names)

    def images(self, part: int) -> Tensor:
        positions = self.positions[part * PART : (part + 1) * PART]
        about = f"{len(self):,} images of {self.data.name}"
        return self.data.feature_cache.part(
            self._key, about, part, lambda: self.data.decode(self.split, positions, self.network)
        )

    @cached_property
    def _key(self) -> str:
        return f"clip/data/{digest(self.data.version, self.split, self.positions.tolist(), self.network.sizing)}"


def _class_names(name: str, listing: Listing, count: int) -> list[str] | None:
    """From the folders, the files, or else what is known of the data set. WordNet ids become words."""
    folders, names = listing.folders, listing.names
    is_numbered = all(folder.isdecimal() for folder in folders)
    if not is_numbered and not listing.layout:
        names = folders
    elif name == "imagenet" and len(names) in (0, len(_imagenet())):
        names = list(_imagenet().values())
    elif not names:
        names = list(CLASS_NAMES.get(listing.layout or name, ()))
    if folders and is_numbered:
        first = min(1, *map(int, folders)) if len(folders) == len(names) else 0
        names = [names[at] for folder in folders if (at := int(folder) - first) < len(names)]
    return [_in_words(each) for each in names] if len(names) >= count else None


def _in_words(name: str) -> str:
    if not re.fullmatch(r"n\d{8}", name):
        return " ".join(name.replace("_", " ").split())
    if name in _imagenet():
        return _imagenet()[name]
    try:
        return _wordnet().label_name_to_description(name).partition(",")[0]
    except KeyError:
        raise InputError(f"The class {name} is not among ImageNet's WordNet ids. Rename it in words.") from None


@cache
def _imagenet() -> dict[str, str]:
    """By WordNet id, the names that OpenAI chose for ImageNet's thousand classes."""
    from open_clip import IMAGENET_CLASSNAMES

    return dict(zip(_wordnet().label_names(), IMAGENET_CLASSNAMES, strict=True))


@cache
def _wordnet() -> Any:
    from timm.data.imagenet_info import ImageNetInfo

    return ImageNetInfo()
