"""What each "auto" setting of a forecasting bundle becomes. The values were chosen on validation data."""

import math
from typing import Any

from monai_climat.apps.forecasting.facts import CohortFacts
from monai_climat.apps.forecasting.settings import ForecastSettings

FEW_IMAGES = 1_000  # below this, a forecaster keeps a pretrained backbone frozen
MANY_VISITS = 10_000  # beyond this, one model does as well as the mean of five
CPU_VOXELS = 4 * 160**3  # in one pass; more gains no speed
GPU_BYTES_A_VOXEL = 100
GRADER_EPOCHS = 5
JOINT_BAND = 0.55  # of a knee's height
SMALLEST_BANDED_KNEE = 128  # pixels
WITHOUT_WEIGHTS = ("tiny", "shufflenet")


class _Choices(dict[str, Any]):
    """The settings, of which `default` fills in one that is still "auto"."""

    def default(self, name: str, value: object) -> None:
        if self[name] == "auto":
            self[name] = value


def choose_settings(settings: ForecastSettings, facts: CohortFacts) -> dict[str, object]:
    """A value for each setting that is "auto", and the shapes that follow. A pure function of its arguments."""
    choices = _Choices(settings)
    _choose_images(choices, facts)
    if facts.has_grader:
        _choose_for_grader(choices, facts)
    is_pretrained = _choose_backbone(choices, facts)
    finetune_backbone = bool(facts.images) and not choices["frozen"]
    _choose_network(choices, facts, finetune_backbone)
    _choose_optimisation(choices, facts, finetune_backbone, is_pretrained)

    chosen = {name: choices[name] for name, value in settings if value == "auto" and choices[name] != "auto"}
    sides = [choices["image_size"]] * choices["spatial_dims"]
    channels = 3 if choices["colour"] else 1
    if facts.prepared_shape:
        channels, *prepared_sides = facts.prepared_shape
        sides = prepared_sides if settings.image_size == "auto" else sides
    return chosen | {
        "backbone": choices["backbone"] if facts.images else None,
        "in_channels": channels,
        "image_shape": [choices["image_rows"] or sides[0], *sides[1:]],
    }


def _choose_images(choices: _Choices, facts: CohortFacts) -> None:
    if facts.prepared_shape:
        choices.default("spatial_dims", len(facts.prepared_shape) - 1)
        choices.default("image_size", facts.prepared_shape[-1])
    if facts.backbone_size:
        choices.default("image_size", facts.backbone_size)
    choices.default("spatial_dims", facts.spatial_dims)
    choices.default("colour", facts.colour)
    side = min(max(facts.image_side, 56), 224)
    if facts.are_knees:
        side = side * 9 // 7  # a knee's grade lies in small details
    choices.default("image_size", 160 if choices["spatial_dims"] == 3 else 32 * math.ceil(side / 32))
    choices.default("knee_span", facts.knee_span)


def _choose_for_grader(choices: _Choices, facts: CohortFacts) -> None:
    """A trained grader needs little teaching: it stays as it is, or with many images is fine-tuned briefly."""
    choices.default("frozen", facts.images < FEW_IMAGES)
    choices.default("readout", True)
    choices.default("score_start", True)
    choices.default("consistency", 0.0)
    choices.default("invert", 0.0)
    choices.default("drop_path", 0.0)  # the grader has its own
    choices.default("learning_rate", 1e-3)
    choices.default("backbone_lr_multiplier", 0.1)
    if not choices["frozen"]:
        choices.default("max_epochs", GRADER_EPOCHS)


def _choose_backbone(choices: _Choices, facts: CohortFacts) -> bool:
    """Returns whether the backbone starts from weights that know about images."""
    choices.default("backbone", "shufflenet" if choices["spatial_dims"] == 3 else "resnet18")
    choices.default("pretrained", facts.has_named_backbone and choices["backbone"] not in WITHOUT_WEIGHTS)
    has_weights = bool(choices["pretrained"] or choices["backbone_weights"])
    is_pretrained = has_weights and facts.has_named_backbone and choices["backbone"] != "tiny"
    has_little_to_teach = 0 < facts.images < FEW_IMAGES and facts.has_other_inputs and facts.has_horizons
    choices.default("frozen", is_pretrained and has_little_to_teach)
    return is_pretrained


def _choose_network(choices: _Choices, facts: CohortFacts, finetune_backbone: bool) -> None:
    choices.default("image_width", 128 if finetune_backbone else 32)
    choices.default("context_width", 64 if finetune_backbone and facts.visits > MANY_VISITS else 32)
    choices.default("mlp_width", 128 if finetune_backbone else 64)
    choices.default("dropout", 0.0 if finetune_backbone else 0.1)
    choices.default("readout", finetune_backbone)
    choices.default("image_dropout", 0.1 if facts.images and facts.has_other_inputs else 0.0)
    # Taught only through the consistency term, the radiologist learns the image slowly or not at all.
    choices.default("consistency", 0.5 if facts.images and not finetune_backbone else 0.0)
    choices.default("diagnosis_weight", 0.5 if finetune_backbone else 0.0)

    trains_on_knees = finetune_backbone and facts.are_knees
    sees_band = trains_on_knees and facts.joints_at_mid_height and choices["image_size"] >= SMALLEST_BANDED_KNEE
    choices.default("image_rows", 32 * math.ceil(JOINT_BAND * choices["image_size"] / 32) if sees_band else None)
    choices.default("drop_path", 0.15 if trains_on_knees and choices["backbone"] == "resnet18" else 0.0)
    choices.default("flip", trains_on_knees)
    choices.default("invert", 0.05 if trains_on_knees else 0.0)  # public sets hold some negatives


def _choose_optimisation(choices: _Choices, facts: CohortFacts, finetune_backbone: bool, is_pretrained: bool) -> None:
    is_volume = choices["spatial_dims"] == 3
    if facts.fine_tuned_members:
        choices.default("learning_rate", 1e-4)
        choices.default("score_start", True)
    if facts.fine_tuned_members > 1:
        choices.default("folds", facts.fine_tuned_members)
    has_one_fold = facts.has_test_split and (finetune_backbone or facts.visits > MANY_VISITS)
    choices.default("folds", 1 if has_one_fold else 5)

    if finetune_backbone:
        choices.default("batch_size", 16 if is_volume else 32)
    choices.default("batch_size", min(max(2 ** round(math.log2(max(facts.visits, 1) / 16)), 32), 512))
    steps_an_epoch = math.ceil(facts.visits / choices["batch_size"])
    if finetune_backbone:
        steps = 4000 if facts.are_knees else 1800
        choices.default("max_epochs", min(max(math.ceil(steps / steps_an_epoch), 12), 40))
    choices.default("max_epochs", min(max(400 // steps_an_epoch, 3), 25))
    if is_volume and facts.images:
        voxels = facts.gpu_bytes // GPU_BYTES_A_VOXEL or CPU_VOXELS
        volumes_a_pass = max(voxels // choices["image_size"] ** 3, 2)
        choices.default("accumulation_steps", math.ceil(choices["batch_size"] / volumes_a_pass))
    choices.default("accumulation_steps", 1)

    if not finetune_backbone and facts.visits > MANY_VISITS:
        choices.default("learning_rate", 7e-4)
    choices.default("learning_rate", 1e-3 if finetune_backbone and is_pretrained else 2e-3)
    if is_pretrained:
        # The default ResNet's weights are large, so the same step changes them less than it would most pretrained ones.
        has_large_weights = choices["backbone"] == "resnet18" and not choices["backbone_weights"]
        choices.default("backbone_lr_multiplier", 2.5 if has_large_weights else 0.2)
    choices.default("backbone_lr_multiplier", 1.0)
    choices.default("weight_decay", 0.1 if finetune_backbone and facts.are_knees else 0.05)
    choices.default("patience", 8 if finetune_backbone else 6)
    choices.default("score_start", choices["transition_model"])
