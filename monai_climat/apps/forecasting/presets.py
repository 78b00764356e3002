"""Values for whatever a config leaves at "auto": the bundle's preset first, then sizes that suit the cohort."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from monai_climat.apps.config import Config
from monai_climat.apps.forecasting.settings import LOSSES, NETWORKS, ForecastSettings
from monai_climat.apps.forecasting.task import ForecastTask
from monai_climat.data.images.files import probe_image
from monai_climat.data.knees.localiser import joints_at_mid_height
from monai_climat.data.samples import Samples
from monai_climat.errors import UserError, require_choice

FEW_IMAGES = 1_000  # below this, a forecaster keeps a pretrained backbone frozen
MANY_ROWS = 10_000  # beyond this, one model does as well as the mean of five
CPU_VOXELS = 4 * 160**3  # in one pass; more gains no speed
GPU_BYTES_A_VOXEL = 100
JOINT_BAND, SMALLEST_BANDED, KNEES_LOOKED_AT = 0.55, 128, 40  # of the height; pixels; knees
CLIMAT_ONLY = ("depths",)


@dataclass(frozen=True)
class ImageKind:
    spatial_dims: int = 2
    colour: bool = False
    side: int = 0

    @classmethod
    def of(cls, paths: list[str]) -> "ImageKind":
        """What most of a sample of the images are. An unreadable one is reported when the cache is filled."""
        found = []
        for path in paths[:: max(len(paths) // 50, 1)]:
            try:
                found.append(probe_image(path))
            except UserError:
                continue
        if not found:
            return cls()
        dims, colour, side = np.median([(i.spatial_dims, i.colour, max(i.shape)) for i in found], axis=0)
        return cls(int(dims), bool(colour >= 0.5), int(side))


def choose_components(config: Config, settings: ForecastSettings) -> Config:
    """Apply the `network` and `loss` settings and the bundle's preset."""
    require_choice("network", settings.network, NETWORKS)
    loss = "ce" if settings.loss == "auto" and settings.network != "climat" else settings.loss.replace("auto", "club")
    require_choice("loss", loss, LOSSES)
    config = config.fork()
    config.raw["network_def"] |= NETWORKS[settings.network]
    config.raw["loss_def"] |= LOSSES[loss]
    if settings.network != "climat":
        config = config.fill({"loss_def": {"consistency": 0.0}})
    return _fill(config, config.raw["presets"][settings.preset])


def size_to_cohort(config: Config, task: ForecastTask, kind: ImageKind, *, rows: int, images: int) -> Config:
    """Sizes and a schedule for this many training rows and images. They were chosen on validation data."""
    volume, knees = kind.spatial_dims == 3, bool(config.raw["preprocessing"].get("knee"))
    enlarged = (9 if knees else 7) * min(max(kind.side, 56), 224) // 7  # a knee's grade lies in small details
    config = config.fill(
        {
            "backbone": "shufflenet" if volume else "resnet18",
            "image_size": 160 if volume else 32 * math.ceil(enlarged / 32),
            "preprocessing": {"spatial_dims": kind.spatial_dims, "colour": kind.colour},
        }
    )
    config = config.fill({"pretrained": config["backbone"] not in ("tiny", "shufflenet")})
    informed = bool(config["pretrained"] or config["backbone_weights"]) and config["backbone"] != "tiny"
    others = bool(task.schema.variables or task.use_grades)
    frozen = bool(images and informed and others and task.horizons and images < FEW_IMAGES)
    config = config.fill({"network_def": {"frozen": frozen}})
    tuned = bool(images) and not config["network_def#frozen"]
    if not images:
        config = config.fork(backbone=None)

    batch_size = (16 if volume else 32) if tuned else min(max(2 ** round(math.log2(max(rows, 1) / 16)), 32), 1024)
    config = config.fill({"batch_size": batch_size})
    steps = math.ceil(rows / config["batch_size"])
    side, flip = config["image_size"], tuned and knees
    updates, decay = (4000, 0.1) if tuned and knees else (1800, 0.05)
    epochs = min(max(math.ceil(updates / steps), 12), 40) if tuned else min(max(400 // steps, 10), 25)
    # The default ResNet's weights are large, so the same step changes them less than it would most pretrained ones.
    pace = 1 if not informed else 2.5 if config["backbone"] == "resnet18" and not config["backbone_weights"] else 0.2
    config = _fill(
        config,
        {
            "folds": 1 if tuned or rows > MANY_ROWS else 5,
            "max_epochs": epochs,
            "learning_rate": 1e-3 if tuned and informed else 2e-3,
            "accumulation_steps": math.ceil(config["batch_size"] / _fitting_batch(config)) if volume and images else 1,
            "network_def": {
                "spatial_dims": config["preprocessing#spatial_dims"],
                "in_channels": 3 if config["preprocessing#colour"] else 1,
                "image_width": 128 if tuned else 32,
                "context_width": 32 if rows <= MANY_ROWS else 64,
                "depths": [1, 1, 1],
                "heads": 4,
                "mlp_width": 128 if tuned else 64,
                "dropout": 0.0 if tuned else 0.1,
                "ordinal": True,
                "prior": True,
                "log_skewed": True,
            },
            "preprocessing": {"size": side, **({"spacing": 240 / side} if volume else {})},
            "augmentation": {
                "rotate": 8,
                "zoom": 0.08,
                "shift": 0.04,
                "gamma": [0.7, 1.4],
                "contrast": 0.15,
                "flip": flip,
            },
            "objective": {"image_dropout": 0.1 if images and others else 0.0},
            # Taught only through the consistency term, the radiologist learns the image slowly or not at all.
            "loss_def": {"consistency": 0.0, "diagnosis": 0.5} if tuned else {"consistency": 0.5 * bool(images)},
            "optimizer": {"weight_decay": decay, "params": {"backbone_lr": f"${pace} * @learning_rate"}},
            "validate": {"stopping": {"patience": 8 if tuned else 6, "average": 1.0}},
        },
    )
    stopping = {"score_start": bool(config["network_def#prior"])}
    inferer = {"flip": flip and bool((config.raw["augmentation"] or {}).get("flip"))}
    return config.fill({"validate": {"stopping": stopping}, "train": {"inferer": inferer}})


def help_backbone(config: Config, samples: Samples) -> Config:
    """What the default preset adds for a backbone that trains. Chosen on validation knees."""
    if config["network_def#frozen"] or not config["backbone"]:
        return config
    config = config.fill({"network_def": {"readout": True}})
    if not config.raw["preprocessing"].get("knee"):
        return config
    side, pictured = config["image_size"], np.flatnonzero(samples.images.present)
    knees = (samples.images.read([row])[0] for row in pictured[:: max(len(pictured) // KNEES_LOOKED_AT, 1)])
    if side >= SMALLEST_BANDED and joints_at_mid_height(knees):
        config = config.fill({"network_def": {"image_rows": 32 * math.ceil(JOINT_BAND * side / 32)}})
    if config["backbone"] == "resnet18":
        config = config.fill({"network_def": {"backbone_options": {"drop_path_rate": 0.15}}})
    return config.fill({"augmentation": {"invert": 0.05}})  # public sets hold some negatives


def _fitting_batch(config: Config) -> int:
    """The number of volumes that one forward and backward pass has room for."""
    device = config["device"]
    memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
    return max((memory // GPU_BYTES_A_VOXEL or CPU_VOXELS) // config["image_size"] ** 3, 2)


def _fill(config: Config, values: dict[str, Any]) -> Config:
    if config.raw["network_def"]["_target_"] != "CLIMAT":
        shared = {key: item for key, item in values.get("network_def", {}).items() if key not in CLIMAT_ONLY}
        values = values | {"network_def": shared}
    return config.fill(values)
