"""Forecasting as a `Task` of the workflow."""

from copy import copy
from pathlib import Path

from monai_climat.apps.bundle_io import TrainedBundle
from monai_climat.apps.forecasting.calibration import Calibrated, calibrate
from monai_climat.apps.forecasting.evaluation import write_evaluation
from monai_climat.apps.forecasting.inference import write_inference
from monai_climat.apps.forecasting.packaging import package
from monai_climat.apps.forecasting.plan import ForecastPlan, make_plan
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import ForecastEvaluationSettings, ForecastSettings, InferenceSettings
from monai_climat.apps.forecasting.training import train_folds
from monai_climat.apps.given_config import GivenConfig
from monai_climat.apps.predictor import Predictor, Table
from monai_climat.apps.run_folder import RunFolder
from monai_climat.apps.task import Evaluation, Task, Verdict
from monai_climat.data.dataset import CaseDataset


class ForecastTask(Task[ForecastPlan]):
    name = "forecast"
    default_bundle = "trajectory"
    training_settings = ForecastSettings
    evaluation_settings = ForecastEvaluationSettings
    inference_settings = InferenceSettings
    predictor = Forecaster

    def __init__(self) -> None:
        self.by_fold: list[Calibrated] = []

    def plan(self, given: GivenConfig[ForecastSettings], run: RunFolder) -> ForecastPlan:
        return make_plan(given, run)

    def fit(self, plan: ForecastPlan, run: RunFolder) -> TrainedBundle:
        folds = train_folds(plan, run)
        calibrated = calibrate(plan, folds, plan.is_usable, apply=not plan.is_nested)
        if plan.is_nested:  # each model is calibrated alone, since the other folds hold the people whom it scores
            self.by_fold = [
                calibrate(plan, [fold], plan.is_usable & ~plan.scored_by(index)) for index, fold in enumerate(folds)
            ]
        return package(plan, [fold.model for fold in folds], calibrated)

    def test_tables(self, plan: ForecastPlan, predictor: Forecaster) -> list[tuple[Predictor, Table]]:
        if not plan.is_nested:
            return [(predictor, plan.cohort.select(plan.split == "test"))]
        parts: list[tuple[Predictor, Table]] = []
        for index, calibrated in enumerate(self.by_fold):
            member = copy(predictor)
            member.network = predictor.members[index]
            member.calibrations = calibrated.calibrations
            member.target_models = calibrated.target_models
            parts.append((member, plan.cohort.select(plan.scored_by(index))))
        return parts

    def write_evaluation(self, evaluation: Evaluation, folder: Path) -> Verdict:
        return write_evaluation(evaluation, folder)

    def write_predictions(
        self, predictor: Forecaster, dataset: CaseDataset, settings: InferenceSettings, folder: Path
    ) -> None:
        write_inference(predictor, dataset, settings, folder)

    def continuing_values(self, predictor: Forecaster) -> dict[str, object]:
        model = predictor.members[0]
        model.calibration.reset()
        return {"model": model, "train_set": [], "val_set": []}
