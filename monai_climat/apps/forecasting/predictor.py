"""A trained forecasting bundle, ready for a table or one case."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.bundle_io import read_arrays
from monai_climat.apps.config import Config
from monai_climat.apps.forecasting.blending import forecast_targets
from monai_climat.apps.forecasting.examples import make_example
from monai_climat.apps.forecasting.flow import table_flow
from monai_climat.apps.forecasting.predictions import FROM_LATER_ROWS, predictions_table
from monai_climat.apps.forecasting.spec import ForecastSpec, for_network
from monai_climat.apps.forecasting.target_model import TargetModel
from monai_climat.apps.images import prepare_images, unreadable_images
from monai_climat.apps.migration import upgrade_forecaster
from monai_climat.apps.predictor import Predictor
from monai_climat.baselines.plain_models import PlainModels
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.cohort.visits import VISIT, Cohort, Source, read_cohort
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.images.sides import with_tagged_sides
from monai_climat.data.knees.localiser import BOTH_KNEES, is_bilateral
from monai_climat.data.problems import Problem, at_rows, raise_problems
from monai_climat.errors import UserError
from monai_climat.files import read_json
from monai_climat.networks import ForecastModel
from monai_climat.transforms import CutKneed
from monai_climat.visualize.case_page import Example


class Forecaster(Predictor):
    """A trained forecasting bundle. `monai_climat.load` makes one.

    Attributes:
        spec: the targets, horizons and variables.
        members: the network of each fold.
        target_models: for each target, the plain models and their weights in the blend.

    Example:
        >>> forecaster = monai_climat.load("RUN/bundle")  # doctest: +SKIP
        >>> forecaster.predict({"image": "knee.png", "side": "L", "kl": 2, "age": 61})  # doctest: +SKIP
    """

    kind = "forecast"
    cases = "visits"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        saved = read_json(self.bundle / "models/forecast.json")
        saved, arrays = upgrade_forecaster(saved, read_arrays(self.found, "baselines.npz"))
        self.spec = ForecastSpec.from_dict(saved["task"])
        self.calibrations = [Calibration.from_dict(item) for item in saved["calibrations"]]
        self.target_models = [
            TargetModel(PlainModels.from_arrays(arrays, f"{index}-"), self.spec.horizons, num_classes, **blend)
            for index, (num_classes, blend) in enumerate(zip(self.spec.num_classes, saved["blends"], strict=True))
        ]
        self.members: list[ForecastModel] = list(getattr(self.network, "members", [self.network]))
        self.schema = self.spec.schema
        self.horizons = self.spec.horizons
        self.made_up = self.spec.made_up
        self.uses_images = self.spec.uses_images
        self.needs_side = self.spec.needs_side
        self.spatial_dims = len(self.network.image_shape) - 1
        steps = getattr(self.preprocessing, "transforms", ())
        self.cuts_knees = self.uses_images and any(isinstance(step, CutKneed) for step in steps)

    def predict(self, source: Source, horizons: float | Sequence[float] | None = None) -> pd.DataFrame:
        """Forecasts for a table (a path or a frame), one case (a dictionary), or a list of cases.

        A row that cannot be answered raises `UserError`.

        Args:
            source: the visits.
            horizons: any years ahead, up to the longest horizon of training. By default, those of training.
        """
        times = self.checked_horizons(horizons)
        with self.prepared(source) as dataset:
            return self.forecast(dataset, times).drop(columns=FROM_LATER_ROWS)

    def explain(self, source: Source, horizons: float | Sequence[float] | None = None) -> Example:
        """The forecast for the last visit given, with its curve over time and what the network attended to."""
        times = self.checked_horizons(horizons)
        with self.prepared(source) as dataset:
            last = len(dataset) - 1
            forecast = self.forecast(dataset.select(np.array([last])), times).drop(columns=FROM_LATER_ROWS)
            return make_example(self, dataset, last, forecast)

    def checked_horizons(self, horizons: float | Sequence[float] | None) -> list[float]:
        """The years that are asked for, in order and without today, which is always answered."""
        if horizons is None:
            return self.horizons
        try:
            times = np.asarray(horizons, float).ravel().tolist()
        except (TypeError, ValueError):
            raise UserError(f"The horizons must be years, as in [0.5, 1.5], not {horizons!r}.") from None
        longest = max(self.horizons, default=0.0)
        for years in times:
            if not (math.isfinite(years) and 0 <= years <= longest):
                reach = f"forecasts from 0 to {longest:g} years ahead" if longest else "only grades today"
                raise UserError(
                    f"This model {reach}, so it cannot answer for {years:g} years. Train one with such a horizon."
                )
        return sorted(set(times) - {0.0})

    def forecast(self, dataset: CaseDataset, horizons: Sequence[float] | None = None) -> pd.DataFrame:
        """The predictions table of prepared visits, with what the person's later rows show."""
        probabilities = self.probabilities(dataset, horizons)
        return predictions_table(self.spec, dataset, probabilities, self.calibrations, horizons=horizons)

    def probabilities(self, dataset: CaseDataset, horizons: Sequence[float] | None = None) -> np.ndarray:
        """The forecasts as an array `visits x grade_known x targets x (1 + horizons) x classes`."""
        times = self.horizons if horizons is None else horizons
        return forecast_targets(self.spec, self.target_models, dataset, self.network_probabilities(dataset), times)

    def network_probabilities(self, dataset: CaseDataset) -> np.ndarray:
        """The network's own part, at the horizons of training and for `spec.network_classes`."""
        return self.run_evaluator(for_network(dataset))["logits"].double().softmax(-1).numpy()

    def read(self, source: Source, *, labelled: bool = False) -> Cohort:
        cohort = read_cohort(source)
        absent = [target for target in self.schema.targets if target not in cohort.columns]
        if labelled and absent:
            raise UserError(f"{cohort.name} has no column '{absent[0]}' to score against. Add it, or run inference.")
        return cohort

    def rows_of(self, table: Cohort) -> Cohort:
        return table

    def table_flow(self, table: Cohort) -> dict[str, int]:
        return table_flow(self.spec, table)

    def prepare(self, table: Cohort, cache: Path, *, labelled: bool = False) -> tuple[CaseDataset, list[Problem]]:
        """As in `Predictor`. A refused visit still gives its grade and values to the person's other visits.

        A film of both knees without a side stands for a visit of each.
        """
        if any(column not in table.visits for variable in self.schema.variables for column in variable.columns):
            raise_problems(self.schema.problems(table))
        problems = self.schema.problems(table)
        if self.uses_images:
            table, side_problems = with_tagged_sides(table)
            problems += side_problems
        cohort = table
        images = prepare_images(self.config, cache, self.spec.cases(cohort))
        if two_knees := [position for position, error in images.errors.items() if BOTH_KNEES in error]:
            cohort = _with_both_sides(cohort, two_knees)
            images = prepare_images(self.config, cache, self.spec.cases(cohort))
        problems += self._without_history(cohort, problems)
        dataset = self.spec.dataset(cohort, images)
        is_refused = _rows_with_fatal(problems, cohort)

        # Two knees of one film share a row, and either may be refused alone.
        problems += unreadable_images(cohort.name, cohort.visits, images)
        is_refused[list(images.errors)] = True
        for side in cohort.visits["side"].unique():
            is_side = (cohort.visits["side"] == side).to_numpy()
            unusable = self._unusable_images(dataset.select(is_side & ~is_refused))
            is_refused |= is_side & _rows_with_fatal(unusable, cohort)
            problems += unusable
        return dataset.select(cohort.is_visit & ~is_refused), problems

    def _without_history(self, cohort: Cohort, problems: list[Problem]) -> list[Problem]:
        """A grade or number that was refused is part of each later visit's history, so those are refused too."""
        numbers = [column for v in self.schema.variables if v.kind != "category" for column in v.columns]
        in_history = {*self.schema.targets, *numbers} if self.spec.use_grades else set()
        rows = cohort.visits["row"]
        is_bad = rows.isin([problem.row for problem in problems if problem.fatal and problem.column in in_history])
        bad_before = rows.where(is_bad).groupby(cohort.series_ids).ffill()
        is_affected = bad_before.notna() & ~is_bad & cohort.is_visit
        remedy = "Correct that row, or leave its cell blank."
        return [
            Problem(cohort.name, row, message=f"its earlier visit in row {earlier:.0f} was refused.", remedy=remedy)
            for row, earlier in zip(rows[is_affected].tolist(), bad_before[is_affected], strict=True)
        ]

    def _unusable_images(self, dataset: CaseDataset) -> list[Problem]:
        visits = dataset.rows
        # A knee that the localiser found on a film is a knee, even if the training knees were cut otherwise.
        unfamiliar = self.unfamiliar_images(dataset)
        problems = [problem for problem in unfamiliar if not (self.cuts_knees and _is_bilateral(problem.value))]
        if self.spec.needs_image:
            blank = visits[(visits["image"] == "") & dataset.cohort.is_visit & ~self.spec.has_ended(dataset)]
            problems += at_rows(dataset.name, blank, "image", "this model needs an image.", "Give its path.")
        if self.spec.needs_side:
            sideless = visits[dataset.images.present & (visits["side"] == "")]
            problems += at_rows(dataset.name, sideless, "side", "this model mirrors right knees.", "Write L or R.")
        return problems


def _rows_with_fatal(problems: list[Problem], cohort: Cohort) -> np.ndarray:
    return np.isin(cohort.visits["row"], [problem.row for problem in problems if problem.fatal and problem.row])


def _with_both_sides(cohort: Cohort, positions: list[int]) -> Cohort:
    """The cohort with a visit of each side in place of each of these."""
    visits = cohort.visits
    has_both = np.isin(np.arange(len(visits)), positions)
    parts = [visits[~has_both], visits[has_both].assign(side="L"), visits[has_both].assign(side="R")]
    return replace(cohort, visits=pd.concat(parts).sort_values(VISIT, ignore_index=True))


def _is_bilateral(path: str) -> bool:
    try:
        return bool(path) and is_bilateral(path)
    except UserError:  # reported with its row when the image is prepared
        return False
