"""Average Score, and that the fast paths give what open_clip gives."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from engine.clip.metrics.average_score import average_score
from engine.clip.network import ClipNetwork
from engine.clip.scorer import ClipScorer
from engine.downloads import Downloader
from engine.errors import InputError
from engine.jobs.cache.disk import DiskCache
from engine.methods import methods
from engine.scoring.klom import margins
from tests.engine.classifier.kit import CPU, png, write
from tests.engine.clip.kit import FOODS, PETS, applied, benchmark_for, folders, noise_image, save_clip, start

# From the TIFS paper, as a summary of it reports them: RN50, forgetting marmoset.
ORIGINAL = (51.0, 54.7, 59.8, 70.4, 60.9, 92.0, 68.9)
REPORTED = {
    45.3: (0.0, 0.9, 32.2, 16.4, 22.9, 63.3, 22.1),
    55.6: (0.0, 56.7, 28.4, 13.1, 20.4, 54.9, 20.5),
    18.6: (0.7, 0.2, 1.3, 10.7, 0.2, 10.3, 1.6),
    91.0: (0.0, 50.2, 54.5, 85.7, 62.9, 81.5, 45.2),
    85.7: ORIGINAL,
}


@pytest.mark.parametrize("score", REPORTED)
def test_average_score(score):
    assert round(average_score(ORIGINAL, REPORTED[score]), 1) == score


def plain_margins(root, folder, weights=None):
    """With open_clip and PIL alone."""
    import open_clip

    model, preprocess = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    if weights:
        model.load_state_dict({name.removeprefix("module."): each for name, each in weights.items()})
    found = []
    for data, classes in ((root / "pets/val", PETS), (root / "foods", FOODS)):
        files = sorted(data.glob("*/*.png"))
        tokens = open_clip.tokenize([f"a photo of a {name.replace('_', ' ')}." for name in classes], 12)
        with torch.no_grad():
            images = model.eval().encode_image(torch.stack([preprocess(Image.open(each)) for each in files]), True)
            logits = 100 * images @ model.encode_text(tokens, True).T
        found.append(margins(logits, torch.tensor([classes.index(each.parent.name) for each in files])))
    return torch.cat(found)


@pytest.mark.parametrize("tower", ["resnet", "vit"])
def test_margins_equal_open_clips_whatever_has_changed(root, benchmark, vit_benchmark, tower):
    benchmark = vit_benchmark if tower == "vit" else benchmark
    assert_close(benchmark.original["margins"], plain_margins(root, root / tower), atol=0.1, rtol=0)
    for prefix, part in (
        ("module.transformer", "text"),
        (benchmark.network.head_prefix, "head"),
        ("module.visual.conv1", "trunk"),
    ):
        run, generator = start(benchmark), torch.Generator().manual_seed(0)
        for weight in run.towers.named(prefix).values():
            weight.detach().add_(0.05 * torch.randn(weight.shape, generator=generator))
        found = benchmark.evaluate(run.towers, lambda share: None)["margins"]
        assert run.towers.changed() == {part} and (found - benchmark.original["margins"]).abs().max() > 0.3
        assert_close(found, plain_margins(root, root / tower, run.models.member(0)), atol=0.1, rtol=0)


def test_the_pool_the_shortened_texts_and_the_sizing_equal_open_clips(tmp_path):
    import open_clip

    folder = save_clip(tmp_path / "model", "resnet", image_size=64)
    network, (model, preprocess) = (
        ClipNetwork(str(folder), CPU),
        open_clip.create_model_from_pretrained(f"local-dir:{folder}"),
    )
    texts, inputs = ["a", "a photo of a sea lion."], 100 * torch.randn(3, 3, 64, 64)
    assert network.tokens(texts).shape[1] == 9
    assert_close(network.texts(network.tokens(texts)), model.encode_text(open_clip.tokenize(texts, 12)))
    assert_close(network.images(inputs), model.eval().encode_image(inputs), atol=1e-4, rtol=1e-4)
    wide, small = Image.fromarray(noise_image(90, 140)), Image.fromarray(noise_image(16, 16) // 2 + 64)
    for image, stored in ((wide, network.fitted(wide)), (small, small)):
        found = network.pixels.normalise(torch.from_numpy(np.array(stored))[None])[0]
        assert_close(found, preprocess(image), atol=0.02, rtol=0)


def test_a_frozen_trunk_never_runs_again_and_a_new_process_reads_no_image(root, tmp_path, monkeypatch):
    def opened():
        return benchmark_for(root, Downloader(tmp_path, DiskCache(tmp_path)))

    def scored(benchmark):
        return benchmark.evaluate(applied(start(benchmark), "iced-style").towers, lambda share: None)["margins"]

    first = opened()
    expected = scored(first)
    monkeypatch.setattr(ClipNetwork, "trunk", lambda *_: pytest.fail("the trunk ran"))
    monkeypatch.setattr("engine.clip.data.open_data", lambda *_: pytest.fail("the files were opened"))
    second = opened()
    assert torch.equal(scored(second), expected) and not torch.equal(expected, second.original["margins"])
    monkeypatch.undo()
    for damaged in (tmp_path / "ensembles").glob("clip/*/*/part.*"):
        damaged.write_bytes(b"")
    assert torch.equal(scored(opened()), expected)


def test_bfloat16_is_near_float32(root, benchmark):
    mixed = benchmark_for(root, precision="bfloat16")
    assert 0 < (mixed.original["margins"] - benchmark.original["margins"]).abs().max() < 1
    assert applied(start(mixed), "gradient-ascent").towers.changed() == {"trunk", "head", "text"}


def test_a_set_that_the_original_gets_all_wrong_stops_the_job(root, tmp_path):
    swapped = {
        name.replace("pie", "x").replace("soup", "pie").replace("x", "soup"): image
        for name, image in folders(FOODS, 2).items()
    }
    benchmark = benchmark_for(root, datasets=str(write(tmp_path / "swapped", swapped)))
    with pytest.raises(InputError, match=r"none of the 4 test images of swapped right.*Leave it out of --datasets"):
        ClipScorer(benchmark).prepare(methods()["clip", "do-nothing"], [])


def test_images_of_any_size_and_mode(root, tmp_path):
    files = {f"pie/{at}.png": png(noise_image(*size)) for at, size in enumerate([(8, 8), (50, 33), (32, 32)])}
    benchmark = benchmark_for(
        root, datasets=str(write(tmp_path / "mixed", files | {"soup/grey.png": png(noise_image(9, 70)[..., 0])}))
    )
    assert benchmark.tests[1].images(0).shape == (4, 32, 32, 3) and benchmark.tests[0].images(0).shape == (
        20,
        16,
        16,
        3,
    )


def test_open_clips_names(monkeypatch):
    import open_clip

    def refuse(name, **options):
        raise RuntimeError(f"{name} {options}")

    monkeypatch.setattr(open_clip, "create_model_from_pretrained", refuse)
    for name, message in {
        "RN50": "RN50 {'pretrained': 'openai', 'force_quick_gelu': True}",
        "rn101": "RN101 {'pretrained': 'openai', 'force_quick_gelu': True}",
        "ViT-B/32:laion2b_s34b_b79k": "ViT-B-32 {'pretrained': 'laion2b_s34b_b79k', 'force_quick_gelu': False}",
        "timm/resnet50_clip.openai": "hf-hub:timm/resnet50_clip.openai {}",
        "hf-hub:timm/resnet50_clip.openai": "hf-hub:timm/resnet50_clip.openai {}",
        "RN50:laion": "It has: openai, yfcc15m, cc12m",
        "RN5": "The nearest of open_clip's are: RN50",
    }.items():
        with pytest.raises(InputError) as refusal:
            ClipNetwork(name, CPU)
        assert message in str(refusal.value)


def test_a_model_folder_without_weights_or_with_a_pickled_object_is_refused(tmp_path):
    folder = save_clip(tmp_path / "model", "vit")
    (folder / "open_clip_model.safetensors").unlink()
    with pytest.raises(InputError, match="could not be loaded"):
        ClipNetwork(str(folder), CPU)
    torch.save({"logit_scale": Image.new("L", (1, 1))}, folder / "open_clip_pytorch_model.bin")
    with pytest.raises(InputError, match="Weights only load failed"):
        ClipNetwork(str(folder), CPU)
