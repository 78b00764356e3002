"""From a cohort and settings to a checked dataset, its folds, and a config with nothing left at "auto"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from monai_climat.apps.config import Config
from monai_climat.apps.demos import is_made_up
from monai_climat.apps.forecasting import fine_tuning, grading
from monai_climat.apps.forecasting.defaults import choose_settings
from monai_climat.apps.forecasting.facts import measure_cohort
from monai_climat.apps.forecasting.flow import training_flow
from monai_climat.apps.forecasting.inspection import ColumnChoice, inspect_columns
from monai_climat.apps.forecasting.predictions import require_subgroups
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.forecasting.spec import ForecastSpec, for_network
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.images import prepare_images, unreadable_images
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.apps.task import Plan
from monai_climat.data.cohort.checks import run_checks
from monai_climat.data.cohort.leaks import find_leaks
from monai_climat.data.cohort.splits import assign_folds, assign_splits, overridden_settings
from monai_climat.data.cohort.visits import Cohort, read_cohort
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.checks import shared_images
from monai_climat.data.images.sides import with_tagged_sides
from monai_climat.data.knees.oai_ids import has_oai_ids
from monai_climat.data.problems import raise_problems
from monai_climat.errors import UserError

LEAST_NESTED_FOLDS = 3


@dataclass
class Fold:
    """The visits that train one model, and those that choose its checkpoint and calibrate it."""

    name: str
    train: CaseDataset
    val: CaseDataset
    val_positions: np.ndarray  # in the plan's dataset


@dataclass(kw_only=True)
class ForecastPlan(Plan):
    """A `Plan` for forecasting.

    Attributes:
        cohort: the table, with its `split` column filled in.
        fold_index: each visit's fold, or -1 in the test split.
        init_model: the model that is being fine-tuned.
        grader: the grading model that the backbone starts as.
    """

    spec: ForecastSpec
    cohort: Cohort
    fold_index: np.ndarray
    init_model: Forecaster | None
    grader: Forecaster | None

    @property
    def split(self) -> np.ndarray:
        return self.cohort.visits["split"].to_numpy()

    @property
    def is_nested(self) -> bool:
        """With no test split, each fold is scored by the model that neither trained on it nor was chosen on it."""
        return "test" not in self.split

    @property
    def is_usable(self) -> np.ndarray:
        """The visits that a model can learn from, or be validated on."""
        has_label = (self.dataset.arrays["label"] >= 0).any(axis=(1, 2))
        return self.spec.starting_points(self.dataset) & has_label & (self.split != "test")

    def scored_by(self, index: int) -> np.ndarray:
        """The visits that the model of this fold leaves out, in order to be scored on them."""
        return (self.fold_index == (index + 1) % self.config["folds"]) & self.is_nested

    def folds(self, dataset: CaseDataset) -> Iterator[Fold]:
        count = self.config["folds"]
        is_usable = self.is_usable
        dataset = for_network(dataset)
        for index in range(count):
            is_val = self.fold_index == index if count > 1 else self.split == "val"
            train = dataset.select(is_usable & ~is_val & ~self.scored_by(index))
            val = dataset.select(is_usable & is_val)
            if len(train) < 2 or not len(val):
                raise UserError(
                    f"{self.cohort.name} leaves {len(train)} graded visits to train on and {len(val)} to "
                    "validate on. Add graded people, or use fewer --folds."
                )
            yield Fold(f"fold{index + 1}" if count > 1 else "model", train, val, np.flatnonzero(is_usable & is_val))


def make_plan(given: GivenConfig[ForecastSettings], run: RunFolder) -> ForecastPlan:
    settings = given.settings
    cohort, side_problems = with_tagged_sides(read_cohort(run.cohort))
    init_model = Forecaster.load(settings.start_from, device="cpu") if settings.start_from else None
    targets = init_model.schema.targets if init_model else settings.targets
    if not targets:
        raise UserError(f"Name the column to forecast with --targets. {cohort.name} has: {', '.join(cohort.columns)}.")
    raise_problems([*side_problems, *run_checks(cohort)])
    require_subgroups(cohort, settings.subgroups)
    overridden = overridden_settings(cohort, test_site=settings.test_site, test_fraction=settings.test_fraction)
    raise_problems(overridden)
    split = assign_splits(
        cohort, targets, seed=settings.seed, test_site=settings.test_site, test_fraction=settings.test_fraction
    )
    cohort = replace(cohort, visits=cohort.visits.assign(split=split))
    learned = cohort.select(split != "test")
    spec = _continue_spec(given, cohort, init_model) if init_model else _define_spec(given, cohort)
    grader = grading.choose_grader(given, spec, learned)
    sources = [model for model in (init_model, grader) if model]
    starts_from_oai = any(model.spec.saw_oai for model in sources)
    spec.saw_oai = starts_from_oai or (settings.oai is True and not has_oai_ids(cohort.visits))

    items = fine_tuning.kept_items(init_model) if init_model else None
    if grader:
        say(f"Starting from the grading model {grader.bundle.name}. Pass --grader null to do without.")
        items = {"preprocessing": grader.config.raw["preprocessing"]}
    config = run.resolve(
        lambda: _choose(given, spec, learned, init_model, grader, has_test_split="test" in split), items
    )
    if "test" not in split and config["folds"] < LEAST_NESTED_FOLDS:
        raise UserError(
            f"{cohort.name} has no test split. Mark some people as test, or cross-validate with --folds 3 or more."
        )
    if spec.uses_images and not init_model:
        spec.needs_image = bool((learned.visits["image"][learned.is_visit] != "").all()) and not config["image_dropout"]
        mirrors = settings.mirror_right and "mirror_right" in config.references("preprocessing")
        spec.needs_side = mirrors and not config["train#inferer"].flip and bool((learned.visits["side"] != "").all())

    images = prepare_images(config, run.cache, spec.cases(cohort))
    unreadable = grading.without_joint_as_warnings(unreadable_images(cohort.name, cohort.visits, images))
    raise_problems([*unreadable, *shared_images(cohort, images.digests)])
    dataset = spec.dataset(cohort, images, for_training=True)
    _check_dataset(dataset, spec, config)

    fold_index = np.full(len(cohort), -1)
    strata = dataset.arrays["grades"][split != "test", 0]
    fold_index[split != "test"] = assign_folds(learned.visits["subject"], strata, config["folds"], seed=settings.seed)
    fold_names = np.where(fold_index < 0, "", (fold_index + 1).astype(str))
    notes = [f"The setting {problem.message} {problem.remedy}" for problem in overridden]
    if starts_from_oai and settings.oai == "auto":
        notes.append(grading.MAY_HAVE_SEEN)
    return ForecastPlan(
        config=config,
        dataset=dataset,
        splits=cohort.visits[["subject", "split"]].assign(fold=fold_names).drop_duplicates(),
        identifying_columns=spec.schema.columns,
        sources=[model for model in sources if model is init_model or not model.spec.saw_oai],
        flow=training_flow(spec, dataset, config["folds"]),
        notes=notes,
        spec=spec,
        cohort=cohort,
        fold_index=fold_index,
        init_model=init_model,
        grader=grader,
    )


def _define_spec(given: GivenConfig[ForecastSettings], cohort: Cohort) -> ForecastSpec:
    settings = given.settings
    is_learned = (cohort.visits["split"] != "test").to_numpy()
    choice = ColumnChoice(
        targets=settings.targets or [],
        variables=settings.variables,
        classes=settings.classes,
        horizons=None if settings.horizons == "auto" else settings.horizons,
        usual_horizons=given.config["usual_horizons"],
        tolerance=settings.tolerance,
        merge_kl01=settings.merge_kl01,
        final_grades=settings.final_grades,
        final_as_grade=settings.final_as_grade,
        columns=given.config["columns"],
    )
    spec, problems = inspect_columns(cohort, is_learned, choice)
    raise_problems(problems)
    wants_images = settings.backbone not in (None, "none")
    spec.uses_images = wants_images and bool((cohort.visits["image"][is_learned] != "").any())
    if wants_images and "backbone" in given.overridden and not spec.uses_images:
        raise UserError(f"{cohort.name} has no training image for --backbone. Add an 'image' column, or leave it out.")
    spec.use_grades = settings.use_grades and bool(spec.horizons)
    spec.carries_grades = spec.use_grades
    spec.skip_top_grade = settings.skip_top_grade
    spec.score_first_visits = settings.score_first_visits

    inputs = [variable.name for variable in spec.schema.variables]
    if spec.uses_images:
        inputs.insert(0, "the image")
    if spec.use_grades:
        inputs.append("today's and earlier grades when known")
    if not inputs:
        raise UserError(f"{cohort.name} gives the model nothing to go on. Add an 'image' column, or name --variables.")
    later = f" and in {', '.join(f'{horizon:g}' for horizon in spec.horizons)} years" if spec.horizons else ""
    say(f"Predicting {', '.join(spec.schema.targets)} today{later} from {', '.join(inputs)}.")
    for target, states in spec.final_states.items():
        if states:
            say(f"The final states of {target}, which last for good: {', '.join(states)}.")
    return spec


def _continue_spec(given: GivenConfig[ForecastSettings], cohort: Cohort, init_model: Forecaster) -> ForecastSpec:
    fine_tuning.refuse_changes(given, init_model)
    grading.refuse_seen_people(init_model, given.settings, cohort)
    spec = replace(
        init_model.spec,
        carries_grades=init_model.spec.use_grades,
        skip_top_grade=given.settings.skip_top_grade,
        score_first_visits=given.settings.score_first_visits,
        made_up=init_model.made_up or is_made_up(cohort.visits["subject"]),
    )
    learned = cohort.select(cohort.visits["split"] != "test")
    raise_problems(spec.schema.problems(cohort))
    raise_problems(find_leaks(learned, spec.schema, horizons=spec.horizons, tolerance=spec.tolerance))
    return spec


def _choose(
    given: GivenConfig[ForecastSettings],
    spec: ForecastSpec,
    learned: Cohort,
    init_model: Forecaster | None,
    grader: Forecaster | None,
    *,
    has_test_split: bool,
) -> dict[str, object]:
    """The value of every top-level id that depends on the cohort."""
    facts = replace(measure_cohort(given, spec, learned, has_grader=bool(grader)), has_test_split=has_test_split)
    if init_model:
        settings = fine_tuning.kept_settings(given.settings, init_model)
        chosen = choose_settings(settings, replace(facts, fine_tuned_members=len(init_model.members)))
        chosen = {name: value for name, value in settings if value != getattr(given.settings, name)} | chosen
    elif grader:
        chosen = grading.choose_with_grader(given.settings, facts, spec, grader)
    else:
        chosen = choose_settings(given.settings, facts)
    return chosen | {
        "horizons": spec.horizons,
        "variables": [variable.name for variable in spec.schema.variables]
        if given.settings.variables == "auto"
        else given.settings.variables,
        "use_grades": spec.use_grades,
        "num_classes": spec.network_classes,
        "num_horizons": len(spec.horizons),
        "variable_specs": spec.variable_specs,
        "history_columns": spec.history_columns,
    }


def _check_dataset(dataset: CaseDataset, spec: ForecastSpec, config: Config) -> None:
    """Find, before training, what would otherwise stop the run after it."""
    prepared = dataset.images.shape
    wanted = (config["in_channels"], *config["image_shape"])
    if prepared and (len(prepared) != len(wanted) or prepared[0] != wanted[0] or np.less(prepared, wanted).any()):
        raise UserError(
            f"The preprocessing gives images of shape {prepared}, but the network takes {wanted}. "
            "Set --image_size and --colour to suit it."
        )
    is_test = (dataset.rows["split"] == "test").to_numpy()
    if not is_test.any():
        return
    if not (dataset.arrays["observed"][is_test & spec.scored(dataset)] >= 0).any():
        raise UserError(f"{dataset.name}: no test visit has a grade to be scored on. Grade some, or change the split.")
    if spec.needs_image and not dataset.images.present[is_test].any():
        raise UserError(f"{dataset.name}: no test visit has an image, which this model needs. Add their paths.")
