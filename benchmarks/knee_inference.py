"""Forecasts from the paper's knee network for a table of PNG files, at batch 32.

Baseline: the same network in eager float32 in a stock `SupervisedEvaluator`, with MONAI's per-image loading and crop.
Ours: all that `monai-climat predict` does after its imports. It loads the bundle, checks every row and image, and
writes the tables and the sheets; nothing is cached beforehand. Both run once on 32 images first.
Small: 256 images. Large: 1,000.
"""

from pathlib import Path

import pandas as pd
from monai import transforms as T
from monai.data import DataLoader, Dataset
from monai.engines import PrepareBatchExtraInput, SupervisedEvaluator

from benchmarks import paper_forecaster as paper
from monai_climat.apps.predict import predict

SIZES = {"small": 256, "large": 1000}


def prepare(folder: Path, size: str, device: str) -> None:
    paper.write_cohort(folder, 72)
    paper.train_bundle(folder, "knee_oa", device, max_epochs=1, batch_size=32)
    paper.write_cohort(folder, SIZES[size])


def baseline(folder: Path, size: str, device: str) -> float:
    items = paper.plain_items(folder, paper.KNEE_VARIABLES, paper.KNEE_HORIZONS)
    transform = T.Compose(
        [*paper.plain_loading(), T.CenterSpatialCropd("image", 256), T.ToTensord("image", track_meta=False)]
    )
    network = paper.knee_network().to(device)
    extra = PrepareBatchExtraInput({"variables": "variables"})

    def answer(count: int) -> None:
        loader = DataLoader(Dataset(items[:count], transform), batch_size=32, num_workers=0 if device == "cpu" else 4)
        SupervisedEvaluator(device, loader, network, prepare_batch=extra, decollate=False).run()

    answer(32)
    return paper.timed(lambda: answer(len(items)), device)


def ours(folder: Path, size: str, device: str, precision: str = "auto") -> float:
    table = pd.read_csv(folder / "visits.csv").query("split == 'train'")
    table[:32].to_csv(folder / "first.csv", index=False)
    table.to_csv(folder / "all.csv", index=False)

    def answer(name: str) -> None:
        predict(folder / "run", [folder / f"{name}.csv"], folder / name, device=device, precision=precision)

    answer("first")
    return paper.timed(lambda: answer("all"), device)
