"""The value of each setting that train.yaml leaves at "auto". These functions read no file and change nothing."""

import math
from typing import Any, NamedTuple

from monai_climat.apps.reporting.settings import Encoder, EncoderOptions, ReportSettings
from monai_climat.errors import UserError

LARGE_COHORT = 20_000  # training studies
CNN_IMAGE_SIZE = 256
WEIGHT_DECAY = 0.05
MOST_COPIES = 3
MOST_ENCODED_IMAGES = 10_000  # augmented copies are added up to this total, which takes 9 GB by default


class Facts(NamedTuple):
    """What the choices depend on.

    Attributes:
        training_studies: their number.
        classifier: the encoder of the DiagnosisBot.
        own_image_size: the size that this encoder asks for, which only a transformer or a Hugging Face model does.
        are_equalised: whether the training images have been histogram-equalised.
        has_own_augmentation: whether the user has changed the augmentation, which then acts in every epoch.
    """

    training_studies: int
    classifier: Encoder
    own_image_size: int | None
    are_equalised: bool
    has_own_augmentation: bool = False


def choose_settings(settings: ReportSettings, facts: Facts) -> dict[str, Any]:
    """The encoders as mappings, and the final value of each setting that can be "auto"."""
    has_weights = settings.pretrained or settings.backbone_weights is not None
    frozen = has_weights and facts.own_image_size is not None if settings.frozen == "auto" else settings.frozen
    copies = _augmented_copies(settings, facts, frozen)

    def epochs(steps: int, fewest: int, most: int, copies: int = 0) -> int:
        """As many as give about so many optimiser steps, unless `max_epochs` is given."""
        batches = math.ceil(facts.training_studies * (1 + copies) / settings.batch_size)
        return (
            min(max(math.ceil(steps / batches), fewest), most) if settings.max_epochs == "auto" else settings.max_epochs
        )

    def rate(usual: float, for_fine_tuning: float) -> float:
        if settings.learning_rate != "auto":
            return settings.learning_rate
        return for_fine_tuning if settings.start_from else usual

    automatic = {
        "frozen": frozen,
        "augmented_copies": copies,
        "image_size": facts.own_image_size or CNN_IMAGE_SIZE,
        "equalise": facts.are_equalised,
        "finding_weight": 1 if settings.outline else 6,
        "min_count": 3 if facts.training_studies < LARGE_COHORT else 10,
        "classifier_epochs": epochs(2000, 5, 30, copies) if frozen else epochs(380, 5, 30),
        "teacher_epochs": epochs(780, 6, 60),
        "max_epochs": epochs(780, 6, 60),
        "classifier_learning_rate": rate(2e-3 if frozen else 1e-3, 5e-5),
        "classifier_weight_decay": _head_decay(facts) if frozen and not settings.start_from else WEIGHT_DECAY,
        "learning_rate": rate(2e-3, 2e-4),
    }
    given = {name: value for name, value in settings if name in automatic and value != "auto"}
    encoders = {"classifier": facts.classifier, "locator": settings.locator, "backbone": settings.backbone}
    return automatic | given | {name: encoder_options(spec, pretrained=has_weights) for name, spec in encoders.items()}


def _head_decay(facts: Facts) -> float:
    """A new patch head soon learns a small cohort by heart, so the fewer the studies, the stronger the decay."""
    return min(max(4000 / facts.training_studies, WEIGHT_DECAY), 2.0)


def _augmented_copies(settings: ReportSettings, facts: Facts, frozen: bool) -> int:
    has_cached_features = frozen and not facts.has_own_augmentation
    if settings.augmented_copies == "auto":
        affordable = max(MOST_ENCODED_IMAGES // facts.training_studies - 1, 0)
        return min(affordable, MOST_COPIES) if has_cached_features else 0
    if settings.augmented_copies and not has_cached_features:
        raise UserError("--augmented_copies would have no effect, since every epoch is augmented anew. Leave it out.")
    return settings.augmented_copies


def encoder_options(encoder: Encoder | None, *, pretrained: bool) -> EncoderOptions | None:
    """An encoder as a mapping. A transformer takes images of any size, and random layers are never frozen."""
    if encoder is None or encoder == "none":
        return None
    options: EncoderOptions = {"name": encoder} if isinstance(encoder, str) else encoder
    name = str(options["name"])
    if name.removeprefix("timm/").startswith(("vit_", "deit")):
        options = {"dynamic_img_size": True, "dynamic_img_pad": True, **options}
    elif name.startswith("swin_") and "size" not in options:
        options = {"strict_img_size": False, **options}
    return {key: value for key, value in options.items() if pretrained or not key.startswith("freeze")}
