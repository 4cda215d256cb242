"""Scoring a changed RN50, against open_clip encoding every image again. Random weights spare a download."""

import json
import tempfile
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file

from engine.clip.benchmark import ClipBenchmark
from engine.config.request import make_request
from engine.describe import describe
from engine.downloads import Downloader
from engine.jobs.cache.disk import DiskCache
from tests.perf.timing import faster, heading, once, seconds

IMAGES, CLASSES, BATCH = (
    300,
    ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"],
    32,
)


def write_files(folder):
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": open_clip.get_model_config("RN50")}))
    save_file(open_clip.create_model("RN50").state_dict(), folder / "open_clip_model.safetensors")
    images, labels = np.random.randint(0, 256, (IMAGES, 32, 32, 3), np.uint8), np.arange(IMAGES) % len(CLASSES)
    np.savez(folder / "data.npz", x_train=images, y_train=labels, x_test=images, y_test=labels, classes=CLASSES)
    return images


@torch.no_grad()
def plain(model, preprocess, images):
    texts = model.encode_text(open_clip.tokenize([f"a photo of a {name}." for name in CLASSES]), True)
    for start in range(0, len(images), BATCH):
        batch = torch.stack([preprocess(Image.fromarray(image)) for image in images[start : start + BATCH]])
        (model.encode_image(batch, True) @ texts.T).argmax(1)


def main(folder):
    images, options = write_files(folder), {"model": str(folder), "data": str(folder / "data.npz"), "datasets": "none"}
    request = make_request(describe(), "clip", "do-nothing", "cat", **options)

    def opened():
        return ClipBenchmark(request, Downloader(folder, DiskCache(folder / "cache")), torch.device("cpu"))

    def scoring(benchmark, *prefixes):
        towers = benchmark.run_of(benchmark.original_models()).towers
        for weight in (weight for prefix in prefixes for weight in towers.named(prefix).values()):
            weight.detach().mul_(1.01)
        return lambda: benchmark.evaluate(towers, lambda share: None)

    model, preprocess = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    plain(model.eval(), preprocess, images[:BATCH])
    baseline, benchmark = once(lambda: plain(model, preprocess, images)), opened()
    head, text = benchmark.network.head_prefix, "module.transformer."
    heading(f"Scoring RN50 on {IMAGES} images of {len(CLASSES)} classes")
    faster("the original, which fills the cache", once(lambda: benchmark.original), baseline, 1)
    faster("head changed (iced-style)", seconds(scoring(benchmark, head)), baseline, 10)
    faster("head and text tower changed (clip-lip)", seconds(scoring(benchmark, head, text)), baseline, 10)
    faster("the same, with the trunk's outputs read from disk", once(scoring(opened(), head, text)), baseline, 10)
    faster("every weight changed", once(scoring(benchmark, "module.")), baseline, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
