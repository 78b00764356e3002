"""Starting a run from a trained grading model, such as knee_kl, which becomes its backbone."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from monai_climat.apps.forecasting.defaults import choose_settings
from monai_climat.apps.forecasting.facts import CohortFacts, of_readable
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.apps.given_config import GivenConfig
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.cache import prepare_case
from monai_climat.data.knees.oai_ids import has_oai_ids
from monai_climat.data.problems import Problem
from monai_climat.errors import UserError
from monai_climat.networks import ForecastModel
from monai_climat.transforms.cut_joint import NO_JOINT

USUAL_GRADER = "knee_kl"
# The grader brings its own backbone and preprocessing, so a user who sets any of these wants another one.
REPLACED_SETTINGS = ("backbone", "backbone_weights", "image_size", "image_rows", "knee_span", "drop_path")
TRIED_IMAGES = 8
FUTURE_SHARE = 0.7  # of the evidence on today's grade, with which each later grade starts
SAW_OAI = (
    "The model learned from knees of the Osteoarthritis Initiative (OAI), and these people have OAI numbers. "
    "It has probably seen many of them, so these scores are too good."
)
MAY_HAVE_SEEN = (
    "The run started from a model that learned from knees of the Osteoarthritis Initiative (OAI). If this cohort holds "
    "OAI knees under other ids, as many public sets do, the scores are too good: train again with --oai true."
)


def is_oai(settings: ForecastSettings, cohort: Cohort) -> bool:
    return has_oai_ids(cohort.visits) if settings.oai == "auto" else settings.oai


def refuse_seen_people(model: Forecaster, settings: ForecastSettings, cohort: Cohort) -> None:
    """A model that knows OAI knees, but not whose, cannot start a run on the OAI."""
    if model.spec.saw_oai and is_oai(settings, cohort):
        raise UserError(
            f"{model.bundle} learned from OAI knees, and {cohort.name} is an OAI cohort, so it has seen the test "
            "people. Train without it, or pass --oai false if these people are not from the OAI."
        )


def choose_grader(given: GivenConfig[ForecastSettings], spec: ForecastSpec, cohort: Cohort) -> Forecaster | None:
    """The model that the `grader` setting names. "auto" is knee_kl, wherever that is both possible and fair."""
    settings = given.settings
    if settings.grader is None:
        return None
    conflict = _conflict(given, spec)
    if settings.grader == "auto":
        if conflict or spec.made_up or is_oai(settings, cohort):
            return None
        grader = Forecaster.load(USUAL_GRADER, device="cpu")
        return grader if _reads_most_images(grader, spec, cohort) else None
    if conflict:
        raise UserError(f"--grader {settings.grader} cannot be used with {conflict}. Leave one of them out.")
    grader = Forecaster.load(settings.grader, device="cpu")
    has_other_inputs = bool(grader.schema.variables or grader.horizons)
    if has_other_inputs or grader.spatial_dims != 2 or len(grader.members) > 1 or len(grader.schema.targets) > 1:
        raise UserError(
            f"--grader {settings.grader} does more than grade one target from a 2D image with one network. "
            "Train it with --horizons '[]' --variables none --folds 1."
        )
    refuse_seen_people(grader, settings, cohort)
    return grader


def _conflict(given: GivenConfig[ForecastSettings], spec: ForecastSpec) -> str:
    """What rules a grader out, or "" if nothing does."""
    settings = given.settings
    if settings.start_from:
        return "--start_from"
    if not spec.uses_images:
        return "a run without images"
    if settings.pretrained is False:
        return "--pretrained false"
    for name in REPLACED_SETTINGS:
        if name in given.overridden:
            return f"--{name}"
    if given.changes("preprocessing") or "backbone" not in given.config.references("network_def"):
        return "a preprocessing or a backbone of your own"
    return ""


def _reads_most_images(grader: Forecaster, spec: ForecastSpec, cohort: Cohort) -> bool:
    cases = [case for case in spec.cases(cohort) if case["image"]]
    sample = cases[:: max(len(cases) // TRIED_IMAGES, 1)]
    return len(of_readable(lambda case: prepare_case(grader.preprocessing, case), sample)) > len(sample) / 2


def choose_with_grader(
    settings: ForecastSettings, facts: CohortFacts, spec: ForecastSpec, grader: Forecaster
) -> dict[str, object]:
    """As `choose_settings`, with the grader as the backbone and its images' shape."""
    channels, rows, columns = grader.members[0].image_shape
    shape = {"spatial_dims": 2, "colour": channels == 3, "image_size": columns, "image_rows": rows, "knee_span": None}
    chosen: dict[str, object] = {name: value for name, value in shape.items() if getattr(settings, name) == "auto"}
    chosen |= choose_settings(settings.model_copy(update=shape), facts)
    frozen = chosen.get("frozen", settings.frozen)
    chosen["backbone"] = {
        "_target_": "GraderEncoder",
        "grader": grader.config.raw["network_def"],
        "groups": list(_class_groups(grader, spec).values()),
        "mirror": frozen and grader.config["inferer"].flip,  # one that trains is mirrored by the inferer
    }
    return chosen


def _class_groups(grader: Forecaster, spec: ForecastSpec) -> dict[int, list[int]]:
    """For each class of the target that both models grade, the grader's classes that it covers."""
    target = grader.schema.targets[0]
    classes = spec.schema.classes.get(target, [])
    merged = spec.schema.merge.get(target, {})
    groups: dict[int, list[int]] = {}
    for index, grade in enumerate(grader.schema.classes[target]):
        name = merged.get(grade, grade)
        if name in classes:
            groups.setdefault(classes.index(name), []).append(index)
    return groups


def load_grader(model: ForecastModel, grader: Forecaster, spec: ForecastSpec) -> None:
    """Give a new model the grader's weights, and let its readout pass on the grader's evidence from the start."""
    model.network.tokeniser.get_submodule("encoder.grader").load_state_dict(grader.network.state_dict())
    if model.readout is None:
        return
    with torch.no_grad():
        if_hidden = model.readout.weight.unflatten(0, (2, *model.readout.output_shape))[0]
        for channel, grade in enumerate(_class_groups(grader, spec)):
            target = spec.schema.targets.index(grader.schema.targets[0])
            if_hidden[target, :, grade, channel] = FUTURE_SHARE
            if_hidden[target, 0, grade, channel] = 1


def without_joint_as_warnings(problems: Sequence[Problem]) -> list[Problem]:
    """A replaced or blank knee is no fault of the table, so it does not stop a training."""
    remedy = "The visit is used without its image."
    return [
        replace(problem, message=f"{NO_JOINT}.", remedy=remedy, fatal=False) if NO_JOINT in problem.message else problem
        for problem in problems
    ]
