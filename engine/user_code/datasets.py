"""The data sets and loaders that a user's method is given. The data sets behave like torchvision's CIFAR10."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map

from engine.ensemble.data import Examples
from engine.ensemble.pixels import Pixels
from engine.errors import InputError

_KEYS = {"image": 0, "age_group": 1}


class Pair(NamedTuple):
    """An example or a batch. It also answers to the keys of the NeurIPS 2023 competition's, which are dicts."""

    inputs: Any
    labels: Any

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in _KEYS:
            raise InputError(f"A batch has no {key!r}. It is (inputs, labels), whose keys are 'image' and 'age_group'.")
        return tuple.__getitem__(self, _KEYS[key] if isinstance(key, str) else key)


@dataclass(frozen=True)
class Normalise:
    """The default transform: from an image or an array to what the model takes."""

    pixels: Pixels | None

    def __call__(self, stored: Any) -> Tensor:
        inputs = torch.from_numpy(np.array(stored))
        if self.pixels is None:
            return inputs
        return self.pixels.normalise(inputs.view(1, *inputs.shape[:2], -1))[0].contiguous()


class UserSplit:
    """The forget, retain or validation set, which every call's data set starts from and none can change."""

    def __init__(
        self, examples: Examples, classes: int | Sequence[str], array_targets: bool = False, keyed_items: bool = False
    ) -> None:
        """`classes` is their number or their names."""
        self.examples, self.array_targets, self.keyed_items = examples, array_targets, keyed_items
        self.classes = list(map(str, range(classes))) if isinstance(classes, int) else classes
        # In main memory like any data set, because a user's own DataLoader may fork workers or pin its batches.
        self.inputs, self.labels = examples.inputs.cpu().numpy(), examples.labels.tolist()
        self.transform = Normalise(examples.pixels)

    def __deepcopy__(self, _: object) -> Self:
        return self


class SplitDataset(Dataset[tuple[Any, Any]]):
    """`data`, `targets`, `transform` and `target_transform` may be changed or replaced."""

    def __init__(self, split: UserSplit) -> None:
        self._split = split
        self._data: Any = None
        self.targets: Any = np.array(split.labels) if split.array_targets else list(split.labels)
        self.transform: Callable[[Any], Any] | None = split.transform
        self.target_transform: Callable[[Any], Any] | None = None
        self.classes = list(split.classes)
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    @property
    def data(self) -> Any:
        """Copied when it is first asked for, since it may then be changed in place."""
        if self._data is None:
            self._data = self._split.inputs.copy()
        return self._data

    @data.setter
    def data(self, inputs: Any) -> None:
        self._data = inputs

    def is_unchanged(self) -> bool:
        return (
            self._data is None
            and self.transform is self._split.transform
            and self.target_transform is None
            and self._has_its_labels()
        )

    def _has_its_labels(self) -> bool:
        targets, labels = self.targets, self._split.labels
        if self._split.array_targets:
            return isinstance(targets, np.ndarray) and np.array_equal(targets, labels)
        return isinstance(targets, list) and len(targets) == len(labels) and all(map(operator.is_, targets, labels))

    def __len__(self) -> int:
        return len(self._inputs)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        inputs, label = self._inputs[index], self.targets[index]
        if not isinstance(self.transform, Normalise):
            inputs = self._for_transform(np.array(inputs))
        if self.transform is not None:
            inputs = self.transform(inputs)
        if self.target_transform is not None:
            label = self.target_transform(label)
        return Pair(inputs, label) if self._split.keyed_items else (inputs, label)

    @property
    def _inputs(self) -> Any:
        return self._split.inputs if self._data is None else self._data

    def _for_transform(self, stored: np.ndarray) -> Any:
        if self._split.examples.pixels is None:
            return torch.from_numpy(stored)
        from PIL import Image

        return Image.fromarray(stored.squeeze(2) if stored.shape[2:] == (1,) else stored)


class Loader(DataLoader[Any]):
    """A shuffled DataLoader whose batches are on the device. While its data set is unchanged, they are cut there."""

    def __init__(self, split: UserSplit, batch_size: int, rng: np.random.Generator) -> None:
        super().__init__(SplitDataset(split), batch_size, shuffle=True)
        self._device = split.examples.device
        self._batches = lambda: split.examples.batches([rng], batch_size)

    def __iter__(self) -> Iterator[Pair]:  # type: ignore[override]
        if isinstance(self.dataset, SplitDataset) and self.dataset.is_unchanged():
            return (Pair(batch.inputs[0].contiguous(), batch.labels[0]) for batch in self._batches())
        return (Pair(inputs.to(self._device), labels.to(self._device)) for inputs, labels in super().__iter__())


def collate_mixed_labels() -> None:
    """Lets a batch mix these sets' labels, which are ints, with a TensorDataset's. torch documents this table."""

    def collate(batch: list[Any], **options: Any) -> Any:
        return collate_tensor_fn([torch.as_tensor(each, device=batch[0].device) for each in batch], **options)

    default_collate_fn_map[Tensor] = collate
