"""A tiny CLIP that knows some colours by name, and data sets of them."""

import json

import numpy as np
import torch
from safetensors.torch import save_file

from engine.clip.benchmark import ClipBenchmark
from engine.config.request import make_request
from engine.downloads import Downloader
from engine.ensemble.training import finish
from engine.methods import methods
from tests.engine.classifier.kit import CATALOG, CPU, png, write

PETS, FOODS = ("cat", "dog", "horse", "sea_lion"), ("pie", "soup")
CONTEXTS = ("bright", "dark")
NAMES = [each.name for each in CATALOG.methods if each.family == "clip"]
TOWERS = {
    "resnet": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 4, "head_width": 32},
    "vit": {"image_size": 32, "layers": 1, "width": 32, "head_width": 16, "patch_size": 8},
}
# Few steps, at rates that suit so small a model.
SHORT = {
    "finetune": {"lr": 1e-5, "epochs": 1},
    "gradient-ascent": {"lr": 1e-3, "epochs": 1},
    "lip": {"draws": 2},
    "emmn": {"epochs": 1, "repeats": 1, "noise_size": 2, "forget_steps": 2, "retain_steps": 2},
    "clip-lip": {"images": 4, "draws": 2, "lr": 0.1, "steps": 10, "confidence": 0.5, "synthesis_steps": 10},
    "tifs": {"forget_steps": 10, "remind_steps": 2, "align_steps": 1, "probes": 2, "calibration": 2, "lr": 0.1},
    "iced-style": {"lr": 0.01, "epochs": 2},
}


def patterns(count, seed):
    """Noisy images. The class is the colour, and every other round of classes has a dark lower half."""
    labels, is_dark = np.arange(count) % 6, np.arange(count) // 6 % 2
    colours = 127 * ((labels[:, None] + 1) >> np.arange(3) & 1)
    pictures = colours[:, None, None] + np.random.RandomState(seed).randint(0, 128, (count, 16, 16, 3))
    pictures[is_dark == 1, 8:] //= 4
    return pictures.astype(np.uint8), labels


def folders(classes, count, seed=1, under=""):
    pictures, labels = patterns(count * len(PETS + FOODS), seed)
    return {
        f"{under}{name}/{at}.png": png(picture)
        for at, (picture, label) in enumerate(zip(pictures, labels, strict=True))
        if (name := (PETS + FOODS)[label]) in classes
    }


def write_data(root):
    write(root / "pets", folders(PETS, 6, 1, "train/") | folders(PETS, 5, 2, "val/"))
    write(root / "foods", folders(FOODS, 4, 3))
    return root


def save_clip(folder, tower, steps=0, **vision):
    import open_clip

    text = {"context_length": 12, "width": 24, "heads": 1, "layers": 1}
    config = {"embed_dim": 16, "vision_cfg": TOWERS[tower] | vision, "text_cfg": text}
    torch.manual_seed(0)
    model = open_clip.CLIP(**config)
    if steps:
        _teach(model, open_clip.SimpleTokenizer(context_length=12), steps)
    write(folder, {"open_clip_config.json": json.dumps({"model_cfg": config})})
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return folder


def _teach(model, tokenizer, steps):
    """Each word gets an axis, and each image lies between its class's and its context's."""
    names, axes = [name.replace("_", " ") for name in PETS + FOODS], torch.eye(16)
    tokens = tokenizer([*(f"a photo of a {name}." for name in names), *names, *CONTEXTS])
    # As in a real CLIP, all texts share much, so that logits differ by a few units.
    meanings = torch.cat([axes[:6], axes[:8]]) + 6 * axes[15]
    with torch.no_grad():
        model.token_embedding.weight[:-1].normal_()
        model.text_projection = torch.nn.Parameter(torch.eye(24))
        model.text_projection = torch.nn.Parameter(model.encode_text(tokens).pinverse() @ meanings)
    optimiser = torch.optim.Adam(model.visual.parameters(), 0.01, fused=True)
    for step in range(steps):
        pictures, labels = map(torch.tensor, patterns(24, 100 + step))
        inputs = torch.nn.functional.interpolate((pictures.permute(0, 3, 1, 2) / 255 - 0.45) / 0.27, 32, mode="bicubic")
        wanted = axes[labels] + axes[6 + torch.arange(24) // 6 % 2]
        optimiser.zero_grad()
        (model.encode_image(inputs, True) * -wanted).mean().backward()
        optimiser.step()


def options_for(root, tower="resnet"):
    return {"model": str(root / tower), "data": str(root / "pets"), "datasets": str(root / "foods")}


def request_for(root, method="do-nothing", forget="class:cat", setting=None, **changes):
    return make_request(CATALOG, "clip", method, forget, setting, **options_for(root) | changes)


def benchmark_for(root, downloader=None, device=CPU, **changes):
    return ClipBenchmark(request_for(root, **changes), downloader or Downloader(root), device)


def setting_of(name, **changes):
    defaults = {each.name: each.default for each in methods()["clip", name].info.options}
    return defaults | SHORT.get(name, {}) | changes


def start(benchmark, seed=0):
    return benchmark.run_of(benchmark.original_models(seed=seed))


def applied(run, name, **changes):
    finish(methods()["clip", name].function(run, **setting_of(name, **changes)) or ())
    return run


def changed(run):
    original = run.models.template.state_dict()
    return {name for name, weight in run.models.weights.items() if not torch.equal(weight[0], original[name])}


def noise_image(height, width, seed=0):
    return np.random.RandomState(seed).randint(0, 256, (height, width, 3)).astype(np.uint8)
