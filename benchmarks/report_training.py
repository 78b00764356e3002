"""An epoch of the last stage, the student's, at the paper's size and batch, on reports of 15 to 60 tokens.

Baseline: a stock `SupervisedTrainer` in eager float32, with per-image MONAI transforms and reports padded to 128,
which reruns the classifier, the locator and the teacher for every batch.
Ours: the bundle's `FastTrainer`, `ReportObjective` and stores. The masks and the teacher's states are computed once in
a run, so the time for that is added, divided by the preset's 50 epochs.
"""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedTrainer
from PIL import Image
from torch import Tensor, nn

from benchmarks.paper_reporter import END, SIDE, START, VOCABULARY, Batches, paper_network, paper_preset, timed
from monai_climat.apps.reporting.checkpoints import RowStore
from monai_climat.apps.reporting.corpus import trimmed
from monai_climat.data.images.cache import ImageCache
from monai_climat.engines import BatchLoader, FastEvaluator, FastTrainer, ReportObjective, parameter_groups
from monai_climat.losses import GlobalDistillationLoss
from monai_climat.transforms import PrepareImage

STUDIES = {"small": 8, "large": 32}
BATCH = 8


def prepare(folder: Path, size: str, device: str) -> None:
    rng = np.random.default_rng(0)
    tokens = np.zeros((STUDIES[size], 129), np.int64)
    for row, report in enumerate(tokens):
        words = [START, *rng.integers(END + 1, VOCABULARY, rng.integers(15, 61)), END]
        report[: len(words)] = words
        Image.fromarray(rng.integers(0, 256, (512, 512), np.uint8)).save(folder / f"{row}.png")
    np.save(folder / "tokens.npy", tokens)


class PlainStudent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = paper_network()
        self.teacher = deepcopy(self.network.generator).requires_grad_(False)

    def forward(self, image: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        seen = self.network.observe(image)
        return self.network.generator(seen.masked, tokens, seen.gate), self.teacher.eval()(
            seen.whole, tokens, seen.gate
        )


def baseline(folder: Path, size: str, device: str) -> float:
    network, loss = PlainStudent().to(device), GlobalDistillationLoss()
    optimizer = torch.optim.AdamW(network.network.generator.parameters(), 1e-4)
    load = transforms.Compose(
        [
            transforms.LoadImaged("image", ensure_channel_first=True),
            transforms.Resized("image", (SIDE, SIDE)),
            transforms.ScaleIntensityd("image"),
        ]
    )
    cases = [{"image": folder / f"{row}.png", "tokens": t} for row, t in enumerate(np.load(folder / "tokens.npy"))]

    def prepare_batch(batch: dict[str, Tensor], *_: Any, **__: Any) -> tuple[Any, ...]:
        tokens = batch["tokens"].to(device)
        return batch["image"].to(device), tokens[:, 1:], (tokens[:, :-1],), {}

    def epoch(count: int) -> None:
        SupervisedTrainer(
            torch.device(device),
            1,
            DataLoader(Dataset(cases[:count], load), batch_size=BATCH),
            network,
            optimizer,
            lambda logits, target: loss(logits[0], target, logits[1]),
            prepare_batch=prepare_batch,
            decollate=False,
        ).run()

    epoch(BATCH)
    return timed(lambda: epoch(len(cases)), device)


def ours(folder: Path, size: str, device: str, precision: str = "auto") -> float:
    network, tokens = paper_network(), np.load(folder / "tokens.npy")
    teacher, rows = deepcopy(network.generator).to(device), np.arange(len(tokens))
    images = ImageCache(folder / "cache", PrepareImage(SIDE), "benchmark").prepare(
        [{"image": f"{folder}/{row}.png"} for row in rows]
    )
    masked, states = RowStore(folder / "masked", BATCH), RowStore(folder / "states", BATCH)

    def store(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        seen = network.observe(batch["image"])
        masked.write(batch["row"], (seen.masked * 255).round().byte())
        states.write(batch["row"], teacher.decoder(batch["tokens"], teacher.context(seen.whole, seen.gate)).half())
        return {"gate": seen.gate}

    everything = BatchLoader(Batches(rows, {"image": images.read, "tokens": trimmed(tokens, rows).__getitem__}), BATCH)
    fixed = FastEvaluator(network=network, step=store, val_data_loader=everything, device=device, precision=precision)
    once = timed(fixed.run, device)
    objective = ReportObjective(network.generator, GlobalDistillationLoss(), teacher=teacher)
    optimizer = torch.optim.AdamW(parameter_groups(objective, lr=1e-4, backbone_lr=1e-5), fused=True)
    columns = {
        "view": masked.read,
        "teacher_states": states.read,
        "gate": fixed.outputs["gate"].__getitem__,
        "tokens": lambda rows: trimmed(tokens, rows),
    }

    def epoch(count: int) -> None:
        loader = BatchLoader(Batches(rows[:count], columns), BATCH, shuffle=True, device=device)
        FastTrainer(
            objective=objective,
            optimizer=optimizer,
            train_data_loader=loader,
            max_epochs=1,
            device=device,
            precision=precision,
        ).run()

    epoch(BATCH)
    return timed(lambda: epoch(len(rows)), device) + once / paper_preset()["max_epochs"]
