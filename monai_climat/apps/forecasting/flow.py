"""Where every visit of a table went, for summary.html."""

from collections.abc import Mapping, Sequence

import numpy as np

from monai_climat.apps.forecasting.spec import ForecastSpec
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.dataset import CaseDataset


def table_flow(spec: ForecastSpec, cohort: Cohort) -> dict[str, int]:
    visits = cohort.visits[cohort.is_visit]
    flow = {"Visits in the table": len(visits), "People": visits["subject"].nunique()}
    if spec.uses_images:
        flow["Visits with an image"] = int((visits["image"] != "").sum())
    return flow


def training_flow(spec: ForecastSpec, dataset: CaseDataset, folds: int) -> dict[str, int]:
    """The table, and its visits outside the test split. Without a test split, all are left to `scoring_flow`."""
    split = dataset.rows["split"].to_numpy()
    parts = {}
    if "test" in split:
        is_learned = split != "test"
        is_start = is_learned & spec.starting_points(dataset)
        has_label = (dataset.arrays["label"] >= 0).any(axis=(1, 2))
        parts = {f"Left out: {why}": rows & is_learned for why, rows in spec.not_starting_points(dataset).items()}
        parts["Left out: no grade today or at any horizon"] = is_start & ~has_label
        if folds > 1:
            parts["Visits for training and validation, in folds"] = is_start & has_label
        else:
            parts["Visits for training"] = is_start & has_label & (split == "train")
            parts["Visits for validation"] = is_start & has_label & (split == "val")
    return _added(table_flow(spec, dataset.cohort), parts)


def scoring_flow(flow: Mapping[str, int], spec: ForecastSpec, datasets: Sequence[CaseDataset]) -> dict[str, int]:
    """The flow so far, and what became of the held-out visits that the model answers."""
    total = dict(flow)
    for dataset in datasets:
        is_scored = spec.scored(dataset)
        parts = {f"Left out: {why}": rows for why, rows in spec.not_starting_points(dataset).items()}
        parts["Left out: not a first visit"] = spec.starting_points(dataset) & ~is_scored
        total = _added(total, parts | {"Visits scored": is_scored})
    return total


def _added(flow: Mapping[str, int], parts: Mapping[str, np.ndarray]) -> dict[str, int]:
    return {**flow, **{name: flow.get(name, 0) + int(rows.sum()) for name, rows in parts.items() if rows.any()}}
