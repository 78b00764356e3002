"""One visit's forecast with its explanation, ready for a page."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from monai_climat.apps.forecasting.model_card import label_warnings
from monai_climat.apps.forecasting.predictions import FROM_LATER_ROWS
from monai_climat.apps.forecasting.spec import for_network
from monai_climat.data.dataset import CaseDataset
from monai_climat.engines.device import place, to_device
from monai_climat.inferers.explanation import explain_forecast
from monai_climat.inferers.forecast_inferer import centre_crop
from monai_climat.visualize.case_page import Example

if TYPE_CHECKING:
    from monai_climat.apps.forecasting.predictor import Forecaster

CURVE_POINTS = 20


def make_example(forecaster: "Forecaster", dataset: CaseDataset, position: int, forecast: pd.DataFrame) -> Example:
    """Explain the visit at this position, whose rows of the predictions table are `forecast`."""
    schema = forecaster.schema
    visit = dataset.rows.iloc[position]
    alone = dataset.select(np.array([position]))
    device = forecaster.config["device"]
    batch = to_device({key: torch.as_tensor(item) for key, item in for_network(alone)[np.array([0])].items()}, device)
    found = {key: item.numpy() for key, item in explain_forecast(place(forecaster.network, device), batch).items()}
    image = centre_crop(batch["image"], forecaster.network.image_shape)[0].cpu().numpy() if "image" in batch else None

    first = position
    while first and dataset.rows.iloc[first - 1][["subject", "side"]].equals(visit[["subject", "side"]]):
        first -= 1
    recorded = dataset.arrays["observed"][:, :, 0]
    earlier = zip(dataset.rows["time"].iloc[first:position], recorded[first:position, 0], strict=True)
    inputs = [(variable.name, ", ".join(visit[variable.columns].fillna("missing"))) for variable in schema.variables]
    if forecaster.spec.use_grades:
        inputs.append(("earlier visits", str(position - first)))
        for index, target in enumerate(schema.targets):
            grade = max(dataset.arrays["grades"][position, index], recorded[position, index])
            when = "today's" if grade == recorded[position, index] else "last known"
            inputs.append((f"{when} {target}", schema.classes[target][grade] if grade >= 0 else "missing"))
    side = {"L": ", left", "R": ", right"}.get(visit["side"], "")
    return Example(
        title=f"Subject {visit['subject']}{side}, year {visit['time']:.3g}",
        forecast=forecast,
        image=image,
        attention=found.get("image"),
        variables=found.get("variables"),
        influence=found["influence"],
        variable_names=[name for name, _ in inputs],
        variable_values=[value for _, value in inputs],
        horizons=[0.0, *forecaster.horizons],
        classes=schema.classes,
        past=[(time, schema.classes[schema.targets[0]][grade]) for time, grade in earlier if grade >= 0],
        curve=_curve(forecaster, alone, forecast),
        final_states=forecaster.spec.final_states,
        notes=label_warnings(forecaster.spec),
    )


def _curve(forecaster: "Forecaster", visit: CaseDataset, forecast: pd.DataFrame) -> pd.DataFrame | None:
    """The visit's forecasts at even steps up to the longest horizon, and at those that `forecast` has."""
    if not forecaster.horizons:
        return None
    steps = np.linspace(0, max(forecaster.horizons), CURVE_POINTS + 1)[1:-1].round(6)
    times = forecaster.checked_horizons([*steps, *forecaster.horizons, *forecast["horizon"]])
    return forecaster.forecast(visit, times).drop(columns=FROM_LATER_ROWS)
