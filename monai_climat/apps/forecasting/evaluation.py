"""`run evaluating` for the forecasting bundles, and the scoring that ends a training run."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monai_climat.apps.demos import is_made_up
from monai_climat.apps.forecasting.baselines import predict_baselines
from monai_climat.apps.forecasting.examples import make_example, rows_of
from monai_climat.apps.forecasting.model_card import describe_inputs
from monai_climat.apps.forecasting.predictions import predictions_table, write_predictions
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.task import ForecastTask
from monai_climat.apps.run_folder import RunFolder, bundle_command, digest, say
from monai_climat.apps.settings import Settings
from monai_climat.data.cohort.splits import check_splits
from monai_climat.data.cohort.visits import VISIT, Cohort, read_cohort
from monai_climat.data.problems import raise_problems
from monai_climat.data.samples import Samples
from monai_climat import distributed
from monai_climat.errors import UserError
from monai_climat.files import write_json
from monai_climat.inferers.forecast_inferer import centre_crop
from monai_climat.metrics.forecast.scores import score_forecasts
from monai_climat.visualize.forecast_summary import write_forecast_summary

EXAMPLES, SHOWN_IMAGES = 3, 6


def evaluate() -> None:
    """Score a trained bundle on people it has not seen: a table's test split if it marks one, or else all of it."""
    with bundle_command(Settings) as (config, settings, run):
        forecaster, cohort = Forecaster(config), read_cohort(settings.cohort)
        raise_problems(check_splits(cohort))
        if absent := [target for target in forecaster.schema.targets if target not in cohort.columns]:
            raise UserError(f"{cohort.name} has no column '{absent[0]}' to score against. Add it, or run inference.")
        flow = {"Visits in the table": len(cohort)}
        if (tested := cohort.visits["split"] == "test").any() and not tested.all():
            say(f"Scoring the {tested.sum():,} visits marked test, of {len(cohort):,}.")
            flow["Left out: not marked test"] = int((~tested).sum())
            cohort = cohort.select(tested)
        samples, problems = forecaster.prepare(cohort, run.cache, strict=False)
        raise_problems(problems)
        forecaster.refuse_known_people(Cohort(cohort.name, samples.visits), samples.images)
        run.claim(samples_digest(samples, forecaster.digest))
        flow = cohort_flow(forecaster.task, samples) | flow
        write_evaluation(run, [(forecaster, samples.select(forecaster.task.scored(samples)))], flow)


def samples_digest(samples: Samples, model: str | None) -> str:
    return digest(samples.visits.drop(columns="row").assign(image=samples.images.digests), model)


def cohort_flow(
    task: ForecastTask, samples: Samples, split: np.ndarray | None = None, *, pooled: bool = False
) -> dict[str, int]:
    """Where every visit went. `pooled` says that the folds were drawn from the train and val splits together."""
    flow = {"Visits in the table": len(samples), "People": samples.visits["subject"].nunique()}
    if task.uses_images:
        flow["Visits with an image"] = int(samples.images.present.sum())
    flow |= {
        f"Left out: {why}": int(rows.sum()) for why, rows in task.not_starting_points(samples).items() if rows.any()
    }
    starts, scored = task.starting_points(samples), task.scored(samples)
    graded = (samples.labels >= 0).any(axis=(1, 2))
    tested = np.ones(len(samples), bool) if split is None else split == "test"
    parts = {"Left out: no grade today or at any horizon": starts & ~tested & ~graded}
    if pooled:
        parts["Visits for training and validation, in folds"] = starts & graded & ~tested
    elif split is not None:
        parts["Visits for training"] = starts & graded & (split == "train")
        parts["Visits for validation"] = starts & graded & (split == "val")
    parts |= {"Left out: not a first visit": starts & tested & ~scored, "Visits scored": tested & scored}
    return flow | {name: int(rows.sum()) for name, rows in parts.items() if rows.any()}


def write_evaluation(run: RunFolder, parts: Sequence[tuple[Forecaster, Samples]], flow: dict[str, int]) -> None:
    """Write predictions.csv, baselines.csv, metrics.json and summary.html for models and the samples each scores."""
    parts = [(forecaster, samples) for forecaster, samples in parts if len(samples)]
    if not any((samples.labels >= 0).any() for _, samples in parts):
        raise UserError("No visit to be scored has a grade, today or at any horizon. Add graded test visits.")
    predictions = pd.concat([forecaster.forecast(samples) for forecaster, samples in parts])
    if not distributed.is_writer():
        return
    predictions = predictions.sort_values(VISIT, kind="stable", ignore_index=True)
    (forecaster, samples), task = parts[0], parts[0][0].task
    baselines = pd.concat(
        predictions_table(task, scored, probabilities).assign(model=name).dropna(subset="observed")
        for model, scored in parts
        for name, probabilities in predict_baselines(task, model.baselines, scored).items()
    ).sort_values(["model", *VISIT], kind="stable", ignore_index=True)
    metrics = score_forecasts(predictions, baselines, task.schema.classes, coverage=forecaster.calibrations[0].coverage)
    write_predictions(predictions, run.path / "predictions.csv")
    write_predictions(baselines, run.path / "baselines.csv")
    write_json(run.path / "metrics.json", metrics)

    pictured = np.flatnonzero(samples.images.present)
    pictured = pictured[:: max(len(pictured) // SHOWN_IMAGES, 1)][:SHOWN_IMAGES]
    write_forecast_summary(
        run.path / "summary.html",
        metrics=metrics,
        predictions=predictions,
        flow=flow,
        history=run.history_table() if run.history else None,
        inputs=describe_inputs(task, forecaster.members),
        shown=list(centre_crop(samples.images.read(pictured), forecaster.network.image_shape)) if len(pictured) else [],
        examples=[
            make_example(forecaster, samples, row, rows_of(predictions, samples.visits.iloc[row]))
            for row in _typical_rows(samples)
        ],
        made_up=task.made_up or is_made_up(samples.visits["subject"]),
    )
    run.finish()
    say(f"{metrics['verdict']['headline']} {metrics['verdict']['text']}\nOpen {run.path / 'summary.html'}")


def _typical_rows(samples: Samples) -> list[int]:
    """Well-followed visits from low to high later grades, chosen without a look at the forecasts."""
    labels = samples.labels[:, 0]
    completeness = (labels >= 0).sum(axis=1) + 1.5 * samples.images.present
    candidates = np.flatnonzero(completeness >= np.quantile(completeness, 0.8))
    candidates = candidates[np.argsort(labels[candidates].max(axis=1), kind="stable")]
    return list(dict.fromkeys(candidates[(np.linspace(0.15, 0.9, EXAMPLES) * len(candidates)).astype(int)].tolist()))
