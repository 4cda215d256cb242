"""The fields that the launch form and the score form share."""

from collections.abc import Iterable

from engine.config.catalog import Catalog, MetricInfo
from engine.config.options import Option
from tui.dialogs.fields import Field, option_field
from tui.dialogs.picker import Choice
from tui.dialogs.selector import Selector


def device_field(catalog: Catalog, hint: str) -> Field:
    devices = ["auto", "cpu", *(f"cuda:{index}" for index in range(len(catalog.gpus)))]
    return Field("device", Selector("Device", [Choice(name, name) for name in devices], "auto"), hint)


def metric_fields(metrics: Iterable[MetricInfo], chosen: list[str]) -> list[Field]:
    return [
        option_field(Option(each.name, "bool", False, f"extra metric: {each.about}"), each.name in chosen)
        for each in metrics
    ]
