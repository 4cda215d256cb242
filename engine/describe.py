"""Builds the catalog, which needs torch. As a program, prints it as JSON."""

import gc
import json
from dataclasses import asdict

import torch

from engine.classifier.metrics import EXTRAS
from engine.config.catalog import Catalog
from engine.methods import methods
from engine.tasks import every_task


def describe() -> Catalog:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    infos = [task.info for task in every_task().values()]
    return Catalog(
        tasks=tuple(sorted(infos, key=lambda task: (not task.takes_seconds, not task.is_classifier))),
        methods=tuple(method.info for method in methods().values()),
        gpus=tuple(f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in gpus),
        metrics=tuple(extra.info for extra in EXTRAS.values()),
    )


if __name__ == "__main__":
    gc.disable()  # Reading the source for versions would start collections that walk all of torch's objects.
    print(json.dumps(asdict(describe())))
