"""Scoring a checkpoint against a plain evaluation loop, and peak memory against the number of checkpoints."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
import torchvision
from torch.utils.data import DataLoader, TensorDataset

from engine.config.score_request import make_score_request
from engine.jobs.execution.executor import Executor
from store.db.database import Store
from tests.engine.classifier.kit import CATALOG, CPU, carry_out, images
from tests.perf.timing import heading, within

MEAN, STD = (torch.tensor(each).view(3, 1, 1) for each in ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)))
TIMED, FEW, MANY = 3, 2, 12


def network():
    return torchvision.models.resnet18(num_classes=10)


def save_data(path, size):
    (x_train, y_train), (x_test, y_test) = images(size), images(size // 5, seed=1)
    np.savez(path, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)


def request(root, data, unlearned):
    options = {"data": root / data, "original": root / "original.pt", "retrained": root / "retrained.pt"}
    return make_score_request(CATALOG, "cifar10", "class:3", unlearned, model="torchvision:resnet18", **options)


@torch.no_grad()
def plain_loop(path, loader):
    model = network().eval()
    model.load_state_dict(torch.load(path))
    return sum((model((pixels / 255 - MEAN) / STD).argmax(1) == labels).sum() for pixels, labels in loader)


def cpu_seconds(work):
    """In CPU time, which other work on the machine disturbs less."""
    start = time.process_time()
    work()
    return time.process_time() - start


def speed(root):
    """A later checkpoint, as a whole job in a runner that has the benchmark open."""
    torch.set_num_threads(1)
    save_data(root / "large.npz", 5000)
    data, store = np.load(root / "large.npz"), Store(root / "store")
    pixels, labels = (torch.tensor(np.concatenate([data[f"{part}_train"], data[f"{part}_test"]])) for part in "xy")
    loader = DataLoader(TensorDataset(pixels.permute(0, 3, 1, 2).contiguous(), labels), batch_size=256)
    executor = Executor(store, CPU)
    carry_out(store, request(root, "large.npz", {"first": str(root / "original.pt")}), executor)
    ours, plain = [], []
    for path in sorted(root.glob("unlearned_*.pt"))[:TIMED]:
        later = request(root, "large.npz", {path.stem: str(path)})
        ours.append(cpu_seconds(lambda later=later: carry_out(store, later, executor)))
        plain.append(cpu_seconds(lambda path=path: plain_loop(path, loader)))
    within("score a ResNet-18 on 6,000 images", median(ours), median(plain), 1)


def print_peak(root, count):
    """Half are rows of their own, and half one ensemble."""
    paths = sorted(root.glob("unlearned_*.pt"))[:count]
    ensemble = root / f"ensemble_{count}"
    ensemble.mkdir()
    for path in paths[count // 2 :]:
        (ensemble / path.name).hardlink_to(path)
    unlearned = {path.stem: str(path) for path in paths[: count // 2]} | {"ensemble": str(ensemble)}
    carry_out(Store(root / f"store_{count}"), request(root, "small.npz", unlearned))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def memory(root):
    command = [sys.executable, "-m", "tests.perf.bench_score", str(root)]
    few, many = (float(subprocess.check_output([*command, str(count)])) for count in (FEW, MANY))
    added = (MANY - FEW) * (root / "original.pt").stat().st_size / 2**20
    verdict = "met" if many <= 1.1 * few else "MISSED"
    print(
        f"peak memory: {many:.0f} MB for {MANY} checkpoints against {few:.0f} MB for {FEW}, with {added:.0f} MB more "
        f"weights, {many / few:.2f} times as much (limit 1.1: {verdict})"
    )


def main():
    heading("Scoring checkpoints")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in ("original", "retrained", *(f"unlearned_{at}" for at in range(MANY))):
            torch.save(network().state_dict(), root / f"{name}.pt")
        save_data(root / "small.npz", 200)
        memory(root)  # First, since a child's peak starts from its parent's.
        speed(root)


if __name__ == "__main__":
    print_peak(Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else main()
