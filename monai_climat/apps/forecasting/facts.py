"""Measuring the facts about a cohort on which the automatic settings depend."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import torch

from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.apps.given_config import GivenConfig
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.cache import Case, prepare_case
from monai_climat.data.images.files import probe_image
from monai_climat.data.knees.localiser import is_bilateral, measure_framing
from monai_climat.errors import UserError
from monai_climat.networks.encoders.factory import own_image_size
from monai_climat.transforms import PrepareImage

SAMPLED_IMAGES = 40
SMALLEST_MEASURABLE_KNEE = 64  # pixels
MEASURED_KNEE_SIZE = 224

Result = TypeVar("Result")


@dataclass(frozen=True)
class CohortFacts:
    """What is known of the rows that a model may learn from, before anything is built.

    Attributes:
        visits, images: their numbers.
        has_horizons: the future is forecast, and not only today graded.
        has_other_inputs: the model gets variables or grades beside any image.
        has_test_split: otherwise everyone is scored by cross-validation.
        spatial_dims, colour, image_side: of most images.
        prepared_shape: the channels and sides that the preprocessing gives, where it depends on no "auto" setting.
        are_knees: the bundle is for knees.
        joints_at_mid_height: nearly all the knees have their joint near the middle.
        knee_span: how many tibial widths ready-cut knees span, if that is unusual.
        has_named_backbone: the config builds the backbone from the setting of that name.
        backbone_size: the size that the backbone asks for, which only a transformer or a Hugging Face model does.
        fine_tuned_members: the number of folds of the model that is being fine-tuned, or 0.
        has_grader: a trained grading model is the backbone.
        gpu_bytes: the GPU's memory, or 0 on a CPU.
    """

    visits: int
    images: int = 0
    has_horizons: bool = True
    has_other_inputs: bool = True
    has_test_split: bool = True
    spatial_dims: int = 2
    colour: bool = False
    image_side: int = 0
    prepared_shape: tuple[int, ...] | None = None
    are_knees: bool = False
    joints_at_mid_height: bool = False
    knee_span: float | None = None
    has_named_backbone: bool = True
    backbone_size: int | None = None
    fine_tuned_members: int = 0
    has_grader: bool = False
    gpu_bytes: int = 0


def measure_cohort(
    given: GivenConfig[ForecastSettings], spec: ForecastSpec, learned: Cohort, *, has_grader: bool = False
) -> CohortFacts:
    """The facts about the visits that are not held out. Images are judged by an even sample."""
    config = given.config
    device = config["device"]
    cases = [case for case in spec.cases(learned) if case["image"]]
    facts = CohortFacts(
        visits=len(learned),
        images=len(cases),
        has_horizons=bool(spec.horizons),
        has_other_inputs=bool(spec.schema.variables or spec.use_grades),
        are_knees="mirror_right" in config.raw,
        has_named_backbone="backbone" in config.references("network_def") and isinstance(given.settings.backbone, str),
        has_grader=has_grader,
        gpu_bytes=torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0,
    )
    if has_grader:  # it decides how images are prepared
        return facts
    sample = cases[:: max(len(cases) // SAMPLED_IMAGES, 1)]
    headers = of_readable(lambda case: probe_image(case["image"]), sample)
    if not headers:
        return facts
    dims, colour, side = np.median([(info.spatial_dims, info.colour, max(info.shape)) for info in headers], axis=0)
    facts = replace(facts, spatial_dims=int(dims), colour=bool(colour >= 0.5), image_side=int(side))
    backbone = given.settings.backbone
    if facts.has_named_backbone and backbone != "auto" and dims == 2 and given.settings.image_size == "auto":
        facts = replace(facts, backbone_size=own_image_size(str(backbone)))

    if all(config.raw.get(name) != "auto" for name in config.references("preprocessing")):
        shapes = of_readable(lambda case: prepare_case(config["preprocessing"], case).shape, sample[:3])
        return replace(facts, prepared_shape=shapes[0] if shapes else None)
    needs_framing = "auto" in (config.raw.get("knee_span"), config.raw.get("image_rows"))
    if facts.are_knees and needs_framing and facts.image_side >= SMALLEST_MEASURABLE_KNEE:
        framing = measure_framing(of_readable(PrepareImage(MEASURED_KNEE_SIZE, knee=True), sample))
        are_films = any(of_readable(lambda case: is_bilateral(case["image"]), sample[:1]))
        span = None if are_films else framing.span
        return replace(facts, joints_at_mid_height=framing.joints_at_mid_height, knee_span=span)
    return facts


def of_readable(read: Callable[[Case], Result], cases: Sequence[Case]) -> list[Result]:
    """An image that cannot be read is passed over here, and reported with its row when all are prepared."""
    results = []
    for case in cases:
        with suppress(UserError):
            results.append(read(case))
    return results
