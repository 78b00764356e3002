"""From a cohort and settings to checked samples, folds and a config with nothing left at "auto"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from monai_climat.apps.config import Config
from monai_climat.apps.demos import is_made_up
from monai_climat.apps.fitting import cache_images
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.presets import ImageKind, choose_components, help_backbone, size_to_cohort
from monai_climat.apps.forecasting.settings import ForecastSettings
from monai_climat.apps.forecasting.task import ForecastTask
from monai_climat.apps.run_folder import RunFolder, say
from monai_climat.data.cohort.checks import Problem, raise_problems, run_checks
from monai_climat.data.cohort.leaks import find_leaks
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.splits import assign_folds, assign_splits
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.checks import shared_images
from monai_climat.data.samples import Samples
from monai_climat.errors import UserError

NESTED_FOLDS = 5


@dataclass
class Fold:
    """The samples that train one model, those that choose its checkpoint and, without a test split, those it scores."""

    name: str
    train: Samples
    val: Samples
    test: Samples


@dataclass
class Plan:
    config: Config
    task: ForecastTask
    cohort: Cohort
    samples: Samples
    split: np.ndarray
    fold: np.ndarray
    start: Forecaster | None

    @property
    def nested(self) -> bool:
        """With no test split, each fold is scored by the model that neither trained on it nor was chosen on it."""
        return "test" not in self.split

    @property
    def usable(self) -> np.ndarray:
        return self.task.starting_points(self.samples) & (self.samples.labels >= 0).any(axis=(1, 2))

    def folds(self, samples: Samples) -> Iterator[Fold]:
        count, usable = self.config["folds"], self.usable & (self.split != "test")
        for index in range(count):
            val = self.fold == index if count > 1 else self.split == "val"
            test = (self.fold == (index + 1) % count) & self.nested
            parts = [samples.select(rows) for rows in (usable & ~val & ~test, usable & val)]
            if len(parts[0]) < 2 or not len(parts[1]):
                raise UserError(
                    f"{self.cohort.name} leaves {len(parts[0])} graded visits to train on and {len(parts[1])} to "
                    "validate on. Add graded people, or use fewer --folds."
                )
            scored = self.samples.select(test & self.task.scored(self.samples))
            yield Fold(f"fold{index + 1}" if count > 1 else "model", parts[0], parts[1], scored)


def make_plan(config: Config, settings: ForecastSettings, cohort: Cohort, run: RunFolder) -> Plan:
    start = Forecaster.load(settings.start_from, device="cpu") if settings.start_from else None
    targets = start.schema.targets if start else settings.targets
    if not targets:
        raise UserError(f"Name the column to forecast with --targets. {cohort.name} has: {', '.join(cohort.columns)}.")
    config = choose_components(_continuing(config, start) if start else config, settings)
    config = config.fill(
        {"test_site": None, "test_fraction": 0.2, "score_first_visits": False, "skip_top_grade": False}
    )
    raise_problems(run_checks(cohort))
    split = assign_splits(
        cohort, targets, seed=settings.seed, test_site=config["test_site"], test_fraction=config["test_fraction"]
    )
    seen = cohort.select(split != "test")
    if start:
        task = replace(start.task, made_up=start.task.made_up or is_made_up(cohort.visits["subject"]))
        raise_problems(task.schema.problems(cohort))
    else:
        task = _define_task(config, settings, cohort, split != "test")
    raise_problems(find_leaks(seen, task.schema, horizons=task.horizons, tolerance=task.tolerance))

    paths = [case["image"] for case in task.cases(seen) if case["image"]]
    if "test" not in split:
        config = config.fill({"folds": NESTED_FOLDS})
    config = size_to_cohort(config, task, ImageKind.of(paths), rows=len(seen), images=len(paths))
    if "test" not in split and config["folds"] < 3:
        raise UserError(
            f"{cohort.name} has no test split. Mark some people as test, or cross-validate with --folds 3 or more."
        )
    if not start:
        task.needs_image = len(paths) == len(seen) and not config["objective#image_dropout"]
        mirrors = getattr(config["preprocessing"], "mirror_right", False) and not config["train#inferer#flip"]
        task.needs_side = bool(paths and mirrors and (seen.visits["side"] != "").all())

    images = cache_images(run.cache, config["preprocessing"], task.cases(cohort))
    rows = cohort.visits["row"].to_numpy()
    unreadable = [Problem(cohort.name, int(rows[at]), "image", "", error) for at, error in images.errors.items()]
    raise_problems([*unreadable, *shared_images(cohort, images.digests)])
    samples = task.samples(cohort, images)
    if settings.preset == "default" and not (start or run.resumed):
        config = help_backbone(config, samples.select(split != "test"))

    tested = samples.labels[(split == "test") & task.scored(samples)]
    if "test" in split and not (tested >= 0).any():
        raise UserError(f"{cohort.name}: no test visit has a grade to be scored on. Grade some, or change the split.")

    fold = np.full(len(cohort), -1)
    strata = samples.grades[split != "test", 0]
    fold[split != "test"] = assign_folds(seen.visits["subject"], strata, config["folds"], seed=settings.seed)
    return Plan(config.fork(task=task), task, cohort, samples, split, fold, start)


def _continuing(config: Config, start: Forecaster) -> Config:
    """Fine-tuning keeps the trained network and its preprocessing, and takes small steps."""
    config, trained = config.fork(), start.config.raw["network_def"]
    member = trained.get("members", [trained])[0]
    config.raw["network_def"], config.raw["preprocessing"] = member, start.config.raw["preprocessing"]
    known = {"backbone": member["backbone"], "image_size": member["image_size"], "pretrained": False}
    flip = start.config["inferer"].flip
    training = {
        "learning_rate": 1e-4,
        "augmentation": {"size": member["image_size"], "flip": flip},
        "train": {"inferer": {"flip": flip}},
    }
    training |= {"folds": len(start.members)} if len(start.members) > 1 else {}
    return config.fork(**known).fill({**training, "validate": {"stopping": {"score_start": True}}})


def _define_task(config: Config, settings: ForecastSettings, cohort: Cohort, fit_rows: np.ndarray) -> ForecastTask:
    columns, variables, targets = config["columns"], settings.variables, settings.targets or []
    groups, measurements = columns.get("groups", {}), columns.get("measurements", [])
    if variables == "auto":
        present = {*cohort.columns, *(name for name, parts in groups.items() if set(parts) & set(cohort.columns))}
        groups = {
            name: [part for part in parts if part in present] for name, parts in groups.items() if name in present
        }
        variables = [name for name in columns.get("variables", []) if name in present - set(targets)] or None
    classes = settings.classes or {}
    schema = Schema.fit(
        cohort,
        fit_rows=fit_rows,
        targets=targets,
        variables=variables,
        groups=groups,
        measurements=[name for name in measurements if name in cohort.columns],
        classes=classes if isinstance(classes, dict) else dict.fromkeys(targets, classes),
        merge={"kl": {"0": "0-1", "1": "0-1"}} if getattr(settings, "merge_kl01", False) else {},
    )
    seen = cohort.select(fit_rows)
    wanted = config.fill({"horizons": [1, 2, 3]})["horizons"]
    task = ForecastTask(
        schema,
        sorted({float(horizon) for horizon in wanted}),
        settings.tolerance,
        final_grade=columns.get("final_grade"),
        uses_images=config["backbone"] not in (None, "none") and bool((seen.visits["image"] != "").any()),
        skip_top_grade=config["skip_top_grade"],
        score_first_visits=config["score_first_visits"],
        made_up=is_made_up(cohort.visits["subject"]),
    )
    task.note_graded_times(seen)
    labelled = (task.labels(seen)[:, :, 1:] >= 0).any(axis=0)
    if settings.horizons == "auto":
        task.horizons = np.array(task.horizons)[labelled.all(axis=0)].tolist()
    elif not labelled.all():
        target, horizon = np.argwhere(~labelled)[0]
        raise UserError(
            f"{cohort.name}: no training visit has a '{schema.targets[target]}' grade {task.horizons[horizon]:g} years "
            f"later, to within {task.tolerance:g}. Drop that from --horizons, or raise --tolerance."
        )
    task.use_grades = bool(task.horizons) and config["use_grades"] is not False
    if not (task.uses_images or schema.variables or task.use_grades):
        raise UserError(f"{cohort.name} gives the model nothing to go on. Add an 'image' column, or name --variables.")
    later = f" and in {', '.join(f'{horizon:g}' for horizon in task.horizons)} years" if task.horizons else ""
    inputs = ["the image"] * task.uses_images + [variable.name for variable in schema.variables]
    inputs += ["today's and earlier grades when known"] * task.use_grades
    say(f"Predicting {', '.join(schema.targets)} today{later} from {', '.join(inputs)}.")
    return task
