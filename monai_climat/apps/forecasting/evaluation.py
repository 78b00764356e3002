"""Scoring forecasts against the baselines, and writing summary.html."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from monai_climat.apps.demos import is_made_up
from monai_climat.apps.forecasting.blending import forecast_targets
from monai_climat.apps.forecasting.effects import effects_table
from monai_climat.apps.forecasting.examples import make_example
from monai_climat.apps.forecasting.flow import scoring_flow
from monai_climat.apps.forecasting.grading import SAW_OAI
from monai_climat.apps.forecasting.model_card import describe_blend, describe_inputs, describe_methods, label_warnings
from monai_climat.apps.forecasting.participants import participant_visits
from monai_climat.apps.forecasting.predictions import predictions_table, require_subgroups, write_forecasts
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.task import Evaluation, Verdict
from monai_climat.data.cohort.visits import VISIT
from monai_climat.data.dataset import CaseDataset
from monai_climat.data.knees.oai_ids import has_oai_ids
from monai_climat.errors import UserError
from monai_climat.files import write_json
from monai_climat.inferers.forecast_inferer import centre_crop
from monai_climat.metrics.forecast.scores import score_forecasts
from monai_climat.visualize.forecast_summary import write_forecast_summary

EXAMPLES = 3
SHOWN_IMAGES = 6
SWAPPED_IMAGES = 16
NEGLIGIBLE = 0.002  # a change of probability
IGNORES_IMAGE = (
    "This model ignores the image: it gives the same answer whichever image it is shown, because the images did not "
    "improve the forecasts on validation data. Try more labelled images, a pretrained --backbone, a lower "
    "--learning_rate or more --max_epochs."
)
NO_TEST_IMAGES = (
    "None of the scored visits has an image, so these scores say nothing about how the model reads one. "
    "Give the test visits their images."
)


def write_evaluation(evaluation: Evaluation, folder: Path) -> Verdict:
    """Write predictions.csv, baselines.csv, metrics.json and summary.html."""
    spec = evaluation.parts[0][0].spec
    flow = scoring_flow(evaluation.flow, spec, [dataset for _, dataset in evaluation.parts])
    parts = [(model, dataset.select(spec.scored(dataset))) for model, dataset in evaluation.parts]
    parts = [(model, dataset) for model, dataset in parts if len(dataset)]
    if not any((dataset.arrays["observed"] >= 0).any() for _, dataset in parts):
        raise UserError("No visit to be scored has a grade, today or at any horizon. Add graded test visits.")
    subgroups = evaluation.settings.subgroups
    require_subgroups(parts[0][1].cohort, subgroups)
    tables = [_forecast_with_baselines(model, dataset, subgroups or ()) for model, dataset in parts]
    predictions = pd.concat([own for own, _ in tables]).sort_values(VISIT, kind="stable", ignore_index=True)
    baselines = pd.concat([theirs for _, theirs in tables])
    baselines = baselines.sort_values(["model", *VISIT], kind="stable", ignore_index=True)

    forecaster, dataset = parts[0]
    ignores_image = _ignores_image(forecaster, dataset)
    notes = [*label_warnings(spec), *evaluation.notes]
    if spec.saw_oai and has_oai_ids(dataset.rows):
        notes = [SAW_OAI, *notes]
    if ignores_image:
        notes = [IGNORES_IMAGE, *notes]
    if spec.uses_images and not any(dataset.images.present.any() for _, dataset in parts):
        notes = [NO_TEST_IMAGES, *notes]
    metrics = score_forecasts(
        predictions,
        baselines,
        spec.schema.classes,
        final_states=spec.final_states,
        subgroups=subgroups,
        coverage=forecaster.calibrations[0].coverage,
        notes=notes,
    )
    write_forecasts(predictions, folder / "predictions.csv")
    write_forecasts(baselines, folder / "baselines.csv")
    write_json(folder / "metrics.json", metrics)

    shown = _spread_images(dataset, SHOWN_IMAGES)
    write_forecast_summary(
        folder / "summary.html",
        metrics=metrics,
        predictions=predictions,
        flow=flow,
        history=evaluation.history,
        participants=participant_visits(spec, evaluation.plan.dataset if evaluation.plan else evaluation.parts[0][1]),
        effects=effects_table(spec, forecaster.target_models),
        methods=describe_methods(spec, forecaster.members, forecaster.target_models),
        inputs=describe_inputs(spec, forecaster.members) | describe_blend(spec, forecaster.target_models),
        shown=list(centre_crop(dataset.images.read(shown), forecaster.network.image_shape)) if len(shown) else [],
        examples=[
            make_example(forecaster, dataset, position, _rows_of(predictions, dataset.rows.iloc[position]))
            for position in _typical_visits(dataset)
        ],
        made_up=spec.made_up or is_made_up(dataset.rows["subject"]),
    )
    verdict = metrics["verdict"]
    has_other_inputs = bool(spec.schema.variables or spec.use_grades)
    return Verdict(" ".join([verdict["headline"], verdict["text"], *notes]), has_other_inputs or not ignores_image)


def _forecast_with_baselines(
    forecaster: Forecaster, dataset: CaseDataset, subgroups: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The model's predictions table, and the baselines' rows that can be scored."""
    spec = forecaster.spec
    models = forecaster.target_models
    network = forecaster.network_probabilities(dataset)
    probabilities = forecast_targets(spec, models, dataset, network, spec.horizons)
    predictions = predictions_table(
        spec, dataset, probabilities, forecaster.calibrations, subgroups=subgroups, for_scoring=True
    )
    # A visit without a later grade still says something about a risk.
    has_hazards = any(model.plain.hazards for model in models)
    baselines = []
    for name in models[0].baseline_names:
        probabilities = forecast_targets(
            spec, [model.baseline(name) for model in models], dataset, network, spec.horizons
        )
        table = predictions_table(spec, dataset, probabilities, for_scoring=True).assign(model=name)
        baselines.append(table if has_hazards else table.dropna(subset="observed"))
    return predictions, pd.concat(baselines)


def _ignores_image(forecaster: Forecaster, dataset: CaseDataset) -> bool:
    """Whether giving some visits each other's images leaves their forecasts as they are."""
    sample = dataset.select(_spread_images(dataset, SWAPPED_IMAGES))
    if len(set(sample.images.digests)) < 2:
        return False
    swapped = replace(sample, images=replace(sample.images, files=np.roll(sample.images.files, 1)))
    return bool(np.abs(forecaster.probabilities(sample) - forecaster.probabilities(swapped)).max() < NEGLIGIBLE)


def _spread_images(dataset: CaseDataset, count: int) -> np.ndarray:
    """The positions of up to this many visits with an image, evenly spread."""
    with_image = np.flatnonzero(dataset.images.present)
    return with_image[:: max(len(with_image) // count, 1)][:count]


def _rows_of(predictions: pd.DataFrame, visit: pd.Series) -> pd.DataFrame:
    return predictions[(predictions[VISIT] == visit[VISIT]).all(axis=1)]


def _typical_visits(dataset: CaseDataset) -> list[int]:
    """Well-followed visits from low to high later grades, chosen without a look at the forecasts."""
    labels = dataset.arrays["observed"][:, 0]
    completeness = (labels >= 0).sum(axis=1) + 1.5 * dataset.images.present
    candidates = np.flatnonzero(completeness >= np.quantile(completeness, 0.8))
    candidates = candidates[np.argsort(labels[candidates].max(axis=1), kind="stable")]
    return list(dict.fromkeys(candidates[(np.linspace(0.15, 0.9, EXAMPLES) * len(candidates)).astype(int)].tolist()))
