"""What `run inference` writes for a forecasting bundle."""

from pathlib import Path

import pandas as pd

from monai_climat.apps.forecasting.examples import make_example
from monai_climat.apps.forecasting.model_card import label_warnings
from monai_climat.apps.forecasting.predictions import FROM_LATER_ROWS, write_forecasts
from monai_climat.apps.forecasting.predictor import Forecaster
from monai_climat.apps.forecasting.settings import InferenceSettings
from monai_climat.apps.run_folder import say
from monai_climat.data.cohort.visits import VISIT
from monai_climat.data.dataset import CaseDataset
from monai_climat.visualize.case_page import write_case_page
from monai_climat.visualize.ranking import write_ranking


def write_inference(forecaster: Forecaster, dataset: CaseDataset, settings: InferenceSettings, folder: Path) -> None:
    """Write predictions.csv, ranking.csv, index.html and, if they are asked for, the case pages."""
    spec = forecaster.spec
    with_outcomes = forecaster.forecast(dataset, forecaster.checked_horizons(settings.horizons))
    predictions = with_outcomes.drop(columns=FROM_LATER_ROWS)
    write_forecasts(predictions, folder / "predictions.csv")

    pages = {}
    if settings.pages:
        for position, (key, forecast) in enumerate(predictions.groupby(VISIT, sort=False)):
            visit = dataset.rows.iloc[position]
            pages[key] = f"pages/row-{visit['row']}{visit['side']}.html"  # an id need not be a safe file name
            example = make_example(forecaster, dataset, position, forecast)
            write_case_page(folder / pages[key], example, made_up=forecaster.made_up)
    ranked = with_outcomes.merge(_informative_visits(forecaster, dataset), on=VISIT)
    write_ranking(
        folder, ranked, spec.schema.classes, final_states=spec.final_states, pages=pages, made_up=forecaster.made_up
    )
    for warning in label_warnings(spec):
        say(warning)


def _informative_visits(forecaster: Forecaster, dataset: CaseDataset) -> pd.DataFrame:
    """All but the later rows that hold no grade, value or image, and so only say that the person was still followed."""
    rows = dataset.rows
    has_content = rows.filter(forecaster.schema.columns).notna().any(axis=1) | dataset.images.present
    return rows.loc[has_content | ~rows.duplicated(["subject", "side"]), VISIT]
