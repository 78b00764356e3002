"""One training epoch of the paper's Alzheimer's network on 160^3 volumes, four to a pass.

Baseline: the same network with a textbook 3D ShuffleNetV2 (the same weights and results), in eager float32 in a stock
`SupervisedTrainer`, with MONAI's per-image loading, affine and gamma. Ours: `run training --preset paper`, an epoch
after the cache is filled, validation included. Small: 12 volumes. Large: 36, the paper's batch.
"""

from pathlib import Path

from monai import transforms as T

from benchmarks import paper_forecaster as paper
from benchmarks.plain_shufflenet import PlainShuffleNet3D
from monai_climat.networks import CLIMAT

SIZES = {"small": 12, "large": 36}


def prepare(folder: Path, size: str, device: str) -> None:
    paper.write_cohort(folder, SIZES[size], volumes=True)


def baseline(folder: Path, size: str, device: str) -> float:
    backbone = PlainShuffleNet3D()
    variables = [{"size": 1, "imaging": name in paper.MEASURES} for name in paper.BRAIN_VARIABLES]
    sizes = {"context_width": 256, "depths": (2, 2, 2), "mlp_width": 512, "dropout": 0.2}
    network = CLIMAT(3, 3, variables=variables, backbone=backbone, spatial_dims=3, image_size=160, **sizes)
    augmentation = [
        T.RandAffined(
            "image",
            prob=1,
            rotate_range=0.14,
            translate_range=6,
            scale_range=0.08,
            cache_grid=True,
            spatial_size=(160,) * 3,
        ),
        T.RandAdjustContrastd("image", prob=1, gamma=(0.7, 1.4)),
    ]
    items = paper.plain_items(folder, paper.BRAIN_VARIABLES, paper.BRAIN_HORIZONS)
    return paper.train_plainly(network, items, augmentation, 4, device)


def ours(folder: Path, size: str, device: str, precision: str = "auto") -> float:
    batch = {"batch_size": SIZES[size], "accumulation_steps": SIZES[size] // 4}
    return paper.train_bundle(folder, "alzheimer", device, precision=precision, **batch)
