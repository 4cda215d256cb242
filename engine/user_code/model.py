"""Builds a user's model."""

import inspect
from collections.abc import Callable
from typing import Any

from torch import nn


def own_model(function: Callable[..., Any], classes: int) -> Callable[[], nn.Module]:
    """The function is told the number of classes if it asks."""
    asks = inspect.signature(function).parameters.keys() & {"classes", "num_classes", "n_classes"}
    return lambda: function(**dict.fromkeys(asks, classes))
