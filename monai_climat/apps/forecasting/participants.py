"""The visits of a cohort as the table of participants describes them."""

import numpy as np
import pandas as pd

from monai_climat.apps.forecasting.spec import ForecastSpec, follow_up_of
from monai_climat.data.dataset import CaseDataset


def participant_visits(spec: ForecastSpec, dataset: CaseDataset) -> pd.DataFrame:
    """One row for each visit before a final state: its split, grades, variables and first target's follow-up."""
    dataset = dataset.select(dataset.cohort.is_visit & ~spec.has_ended(dataset))
    schema = spec.schema
    follow_up = follow_up_of(dataset, 0)
    columns = {
        "follow_up": follow_up.years,
        "outcome": _named(follow_up.outcome, spec.final_states[schema.targets[0]]),
    }
    if spec.uses_images:
        columns["has_image"] = dataset.images.present
    described = {}
    for index, target in enumerate(schema.targets):
        described[target] = _named(dataset.arrays["observed"][:, index, 0], schema.classes[target])
    variables = [(variable, column) for variable in schema.variables for column in variable.columns]
    for (variable, column), values in zip(variables, dataset.arrays["variables"].T, strict=False):
        is_category = variable.kind == "category"
        described[column] = (
            _named(np.nan_to_num(values, nan=-1).astype(int), variable.categories) if is_category else values
        )
    # A variable may have the name of one of the fixed columns.
    columns |= {f"{name} (variable)" if name in columns else name: values for name, values in described.items()}
    return pd.concat([dataset.rows[["subject", "side", "time", "split"]], pd.DataFrame(columns)], axis=1)


def _named(indices: np.ndarray, names: list[str]) -> np.ndarray:
    """The name of each index, and None for -1."""
    return np.array([*names, None], dtype=object)[indices]
