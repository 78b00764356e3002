"""Seconds to write a report of 126 tokens at the paper's size, from prepared images that all have findings.

Baseline: eager float32, which for each token reruns the classifier, the locator, the backbone, the encoder, and the
decoder over all positions. Each token then costs the same, so a few are timed, on a smaller batch, and scaled to 126.
Ours: `ReportInferer` in a `FastEvaluator`, as the bundle's inference config wires them.
"""

from pathlib import Path

import numpy as np
import torch

from benchmarks.paper_reporter import SIDE, START, TOKENS, Batches, paper_network, timed
from monai_climat.engines import BatchLoader, FastEvaluator
from monai_climat.inferers import ReportInferer

IMAGES = {"small": 16, "large": 64}
PLAIN_IMAGES = {"small": 4, "large": 16}
PLAIN_TOKENS, BATCH = 2, 32


def prepare(folder: Path, size: str, device: str) -> None:
    np.save(folder / "images.npy", np.random.default_rng(0).integers(0, 256, (IMAGES[size], 1, SIDE, SIDE), np.uint8))


@torch.no_grad()
def baseline(folder: Path, size: str, device: str) -> float:
    network = paper_network().to(device)
    images = torch.tensor(np.load(folder / "images.npy")[: PLAIN_IMAGES[size]], device=device) / 255
    tokens = torch.full((len(images), TOKENS + 2), START, device=device)

    def write(count: int) -> None:
        for position in range(count):
            tokens[:, position + 1] = network(images, tokens)[:, position].argmax(1)

    write(1)
    return timed(lambda: write(PLAIN_TOKENS), device) * TOKENS / PLAIN_TOKENS / len(images)


def ours(folder: Path, size: str, device: str, precision: str = "auto") -> float:
    network, images = paper_network(), np.load(folder / "images.npy")

    def write(count: int, tokens: int) -> None:
        loader = BatchLoader(Batches(np.arange(count), {"image": images.__getitem__}), BATCH, device=device)
        step = ReportInferer(max_length=tokens).step(network)
        FastEvaluator(network=network, step=step, val_data_loader=loader, device=device, precision=precision).run()

    write(min(len(images), BATCH), 2)
    return timed(lambda: write(len(images), TOKENS), device) / len(images)
