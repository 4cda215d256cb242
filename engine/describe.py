"""Builds the catalog, which needs torch. As a program, prints it as JSON."""

import json
from dataclasses import asdict, fields

import torch

from engine.catalog import Catalog, TaskInfo
from engine.methods import methods
from engine.tasks import tasks


def describe() -> Catalog:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    return Catalog(
        tasks=tuple(
            TaskInfo(**{field.name: getattr(task, field.name) for field in fields(TaskInfo)})
            for task in tasks().values()
        ),
        methods=tuple(method.info for method in methods().values()),
        gpus=tuple(f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in gpus),
    )


if __name__ == "__main__":
    print(json.dumps(asdict(describe())))
