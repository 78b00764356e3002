"""The built-in metric plugin `no_change`."""

import pandas as pd

from monai_climat.metrics.forecast.follow_up import grade_weights, is_filled
from monai_climat.metrics.forecast.labelled_rows import table_parts


def no_change(predictions: pd.DataFrame) -> dict[str, float]:
    """Accuracy and balanced accuracy of "the grade stays as it is", averaged over the future horizons."""
    if "current" not in predictions:
        return {}
    scores: dict[str, float] = {}
    for (target, _), rows in table_parts(predictions).items():
        if f"{target} accuracy" in scores:
            continue
        rows = rows.assign(weight=grade_weights(rows))
        rows = rows[(rows["weight"] > 0) & (rows["horizon"] > 0) & is_filled(rows["current"])]
        if len(rows):
            rows = rows.assign(hits=rows["weight"] * (rows["observed"].astype(str) == rows["current"].astype(str)))
            by_grade = rows.groupby(["horizon", "observed"], observed=True)[["hits", "weight"]].sum()
            by_horizon = by_grade.groupby("horizon").sum()
            recall = by_grade["hits"] / by_grade["weight"]
            scores[f"{target} accuracy"] = (by_horizon["hits"] / by_horizon["weight"]).mean()
            scores[f"{target} balanced accuracy"] = recall.groupby("horizon").mean().mean()
    return scores
