"""Running a config's preprocessing and networks over a table's images."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor, nn

from monai_climat import distributed
from monai_climat.apps.config import Config
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.cache import CachedImages, Case, ImageCache
from monai_climat.data.images.profile import ImageProfile
from monai_climat.data.problems import Problem
from monai_climat.engines import BatchLoader, FastEvaluator
from monai_climat.engines.evaluator import Step

PROFILED_IMAGES = 500
PROFILED_VOLUMES = 60


def prepare_images(config: Config, cache: Path, cases: Sequence[Case]) -> CachedImages:
    """Put each case through the config's `preprocessing`, once. Several processes share the work."""
    recipe = json.dumps(config.literal("preprocessing"), sort_keys=True)
    images = ImageCache(cache, config["preprocessing"], recipe)
    if distributed.world_size() > 1:
        images.prepare(cases[distributed.rank() :: distributed.world_size()])
        distributed.barrier()
    return images.prepare(cases)


def unreadable_images(name: str, rows: pd.DataFrame, images: CachedImages) -> list[Problem]:
    numbers = rows["row"].tolist()
    return [Problem(name, numbers[position], "image", "", error) for position, error in images.errors.items()]


def fit_image_profile(dataset: CaseDataset) -> ImageProfile | None:
    """What the dataset's images have in common, from a sample of them. None if it has none."""
    with_image = np.flatnonzero(dataset.images.present)
    if not len(with_image):
        return None
    most = PROFILED_VOLUMES if len(dataset.images.shape) == 4 else PROFILED_IMAGES
    sample = np.random.default_rng(0).permutation(with_image)[:most]
    return ImageProfile.fit(dataset.images.read(sample), people=dataset.rows["subject"].to_numpy()[sample])


def run_network(
    config: Config, network: nn.Module, step: Step, dataset: CaseDataset, batch_size: int
) -> Mapping[str, Tensor]:
    """What `step` gives for every case, on the config's device and in its precision."""
    loader = BatchLoader(dataset, batch_size, device=config["device"])
    return FastEvaluator(
        network=network, step=step, val_data_loader=loader, device=config["device"], precision=config["precision"]
    ).run()
