"""Forecasting as a `Task` of the workflow."""

from copy import copy
from pathlib import Path

from monai_climat.apps.bundle_io import TrainedBundle
from monai_climat.apps.forecasting.baselines import fit_baselines
from monai_climat.apps.forecasting.calibration import calibrate
from monai_climat.apps.forecasting.evaluation import write_evaluation
from monai_climat.apps.forecasting.examples import make_example
from monai_climat.apps.forecasting.packaging import package
from monai_climat.apps.forecasting.plan import ForecastPlan, make_plan
from monai_climat.apps.forecasting.predictions import write_forecasts
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import ForecastSettings, InferenceSettings
from monai_climat.apps.forecasting.training import train_folds
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.predictor import Predictor, Table
from monai_climat.apps.run_folder import RunFolder
from monai_climat.apps.settings import EvaluationSettings
from monai_climat.apps.task import Evaluation, Task, Verdict
from monai_climat.calibration.temperature import Calibration
from monai_climat.data.cohort.visits import VISIT
from monai_climat.data.dataset import CaseDataset
from monai_climat.visualize.case_page import write_case_page


class ForecastTask(Task[ForecastPlan]):
    name = "forecast"
    default_bundle = "trajectory"
    training_settings = ForecastSettings
    evaluation_settings = EvaluationSettings
    inference_settings = InferenceSettings
    predictor = Forecaster

    def __init__(self) -> None:
        self.fold_calibrations: list[list[Calibration]] = []

    def plan(self, given: GivenConfig[ForecastSettings], run: RunFolder) -> ForecastPlan:
        return make_plan(given, run)

    def fit(self, plan: ForecastPlan, run: RunFolder) -> TrainedBundle:
        folds = train_folds(plan, run)
        calibrations = calibrate(plan, folds, apply=not plan.is_nested)
        if plan.is_nested:  # each model is calibrated alone, since the other folds hold the people whom it scores
            self.fold_calibrations = [calibrate(plan, [fold]) for fold in folds]
        return package(plan, [fold.model for fold in folds], calibrations)

    def test_tables(self, plan: ForecastPlan, predictor: Forecaster) -> list[tuple[Predictor, Table]]:
        if not plan.is_nested:
            return [(predictor, plan.cohort.select(plan.split == "test"))]
        parts: list[tuple[Predictor, Table]] = []
        for index, calibrations in enumerate(self.fold_calibrations):
            is_scored = plan.scored_by(index)
            member = copy(predictor)
            member.network = predictor.members[index]
            member.calibrations = calibrations
            others = plan.dataset.select(plan.is_usable & ~is_scored)
            member.baselines = fit_baselines(plan.spec, others, seed=plan.config["seed"])
            parts.append((member, plan.cohort.select(is_scored)))
        return parts

    def write_evaluation(self, evaluation: Evaluation, folder: Path) -> Verdict:
        return write_evaluation(evaluation, folder)

    def write_predictions(
        self, predictor: Forecaster, dataset: CaseDataset, settings: InferenceSettings, folder: Path
    ) -> None:
        predictions = predictor.forecast(dataset).drop(columns="observed")
        write_forecasts(predictions, folder / "predictions.csv")
        if not settings.pages:
            return
        for position, (_, forecast) in enumerate(predictions.groupby(VISIT, sort=False)):
            visit = dataset.rows.iloc[position]
            page = folder / "pages" / f"row-{visit['row']}{visit['side']}.html"  # an id need not be a safe file name
            write_case_page(page, make_example(predictor, dataset, position, forecast), made_up=predictor.made_up)

    def continuing_values(self, predictor: Forecaster) -> dict[str, object]:
        model = predictor.members[0]
        model.calibration.reset()
        return {"model": model, "train_set": [], "val_set": []}
