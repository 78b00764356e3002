"""The value of each setting that train.yaml leaves at "auto". These functions read no file and change nothing."""

import math
from typing import NamedTuple

from monai_climat.apps.reporting.settings import Encoder, EncoderOptions, ReportSettings


class Duration(NamedTuple):
    """A stage takes about `steps` optimiser steps, within these numbers of epochs."""

    steps: int
    fewest_epochs: int
    most_epochs: int


DURATIONS = {
    "classifier_epochs": Duration(380, 5, 30),
    "teacher_epochs": Duration(900, 6, 60),
    "max_epochs": Duration(250, 3, 25),
}
LEARNING_RATES = {"learning_rate": 2e-3, "classifier_learning_rate": 1e-3}
FINE_TUNING_RATES = {"learning_rate": 2e-4, "classifier_learning_rate": 5e-5}
LARGE_COHORT = 20_000  # training studies


def choose_settings(settings: ReportSettings, training_studies: int) -> dict[str, object]:
    """The encoders as mappings, and a value for each setting that is "auto"."""
    batches = math.ceil(training_studies / settings.batch_size)
    automatic: dict[str, object] = {"min_count": 3 if training_studies < LARGE_COHORT else 10, "image_size": 256}
    for name, duration in DURATIONS.items():
        epochs = min(max(math.ceil(duration.steps / batches), duration.fewest_epochs), duration.most_epochs)
        automatic[name] = epochs if settings.max_epochs == "auto" else settings.max_epochs
    for name, rate in (FINE_TUNING_RATES if settings.start_from else LEARNING_RATES).items():
        automatic[name] = rate if settings.learning_rate == "auto" else settings.learning_rate
    chosen = {
        name: value if getattr(settings, name) == "auto" else getattr(settings, name)
        for name, value in automatic.items()
    }
    for name in ("classifier", "locator", "backbone"):
        chosen[name] = encoder_options(getattr(settings, name), pretrained=settings.pretrained)
    return chosen


def encoder_options(encoder: Encoder | None, *, pretrained: bool) -> EncoderOptions | None:
    """An encoder as a mapping. A transformer takes images of any size, and random layers are never frozen."""
    if encoder is None or encoder == "none":
        return None
    options: EncoderOptions = {"name": encoder} if isinstance(encoder, str) else encoder
    name = str(options["name"])
    if name.startswith(("vit", "deit")):
        options = {"dynamic_img_size": True, "dynamic_img_pad": True, **options}
    elif name.startswith("swin_") and "size" not in options:
        options = {"strict_img_size": False, **options}
    return {key: value for key, value in options.items() if pretrained or not key.startswith("freeze")}
