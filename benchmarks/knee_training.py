"""One training epoch of the paper's knee network: ResNet-18 at 256 px, eight horizons, batch 128.

Baseline: the same network in eager float32 in a stock `SupervisedTrainer`, with MONAI's per-image loading, noise,
rotation, crop and gamma. Ours: `run training --preset paper`, an epoch after the cache is filled, validation included.
Small: 256 images. Large: 630, at batch 90.
"""

from pathlib import Path

from monai import transforms as T

from benchmarks import paper_forecaster as paper

SIZES = {"small": (256, 128), "large": (630, 90)}


def prepare(folder: Path, size: str, device: str) -> None:
    paper.write_cohort(folder, SIZES[size][0])


def baseline(folder: Path, size: str, device: str) -> float:
    augmentation = [
        T.RandGaussianNoised("image", prob=1, std=0.03),
        T.RandRotated("image", range_x=0.17, prob=1),
        T.RandSpatialCropd("image", (256, 256)),
        T.RandAdjustContrastd("image", prob=1, gamma=(0.5, 1.5)),
    ]
    items = paper.plain_items(folder, paper.KNEE_VARIABLES, paper.KNEE_HORIZONS)
    return paper.train_plainly(paper.knee_network(), items, augmentation, SIZES[size][1], device)


def ours(folder: Path, size: str, device: str, precision: str = "auto") -> float:
    return paper.train_bundle(folder, "knee_oa", device, batch_size=SIZES[size][1], precision=precision)
