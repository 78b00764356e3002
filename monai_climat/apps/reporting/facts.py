"""Finding out what the "auto" settings depend on: the encoder's own size, and the look of the training images."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from monai.transforms import HistogramNormalize

from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.reporting.defaults import Facts
from monai_climat.apps.reporting.settings import ReportSettings
from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.errors import UserError
from monai_climat.networks.encoders.factory import own_image_size

SAMPLED_IMAGES = 15
EQUALISED_WITHIN = 0.015  # the mean change, on a scale of 0 to 1, that equalising such an image again makes


def gather_facts(given: GivenConfig[ReportSettings], settings: ReportSettings, images: Sequence[str]) -> Facts:
    """`settings` are the given ones with those of a trained model filled in, and `images` are the training files."""
    classifier = settings.classifier
    size = None
    if classifier == "auto" and (settings.pretrained or settings.backbone_weights):
        classifier = given.config["usual_classifier"]
        size = given.config["usual_image_size"]
    elif classifier == "auto":
        classifier = "resnet18"  # a transformer learns little from random weights
    elif "auto" in (settings.image_size, settings.frozen):
        size = own_image_size(classifier if isinstance(classifier, str) else str(classifier["name"]))
    equalised = settings.equalise == "auto" and are_equalised(images)
    return Facts(len(images), classifier, size, equalised, given.changes("augmentation"))


def are_equalised(images: Sequence[str]) -> bool:
    """Whether most of an even sample of the files are histogram-equalised, as those of MIMIC-CXR-JPG are."""
    changes = []
    for path in images[:: max(len(images) // SAMPLED_IMAGES, 1)]:
        with suppress(UserError):  # an unreadable image is reported, with its row, when all are prepared
            pixels = read_radiograph(path).pixels[:, ::2, ::2]
            changes.append(np.abs(np.asarray(HistogramNormalize(min=0, max=1)(pixels)) - pixels).mean())
    return bool(changes) and bool(np.median(changes) < EQUALISED_WITHIN)
