"""The built-in metric plugin `no_change`."""

import pandas as pd

from monai_climat.metrics.forecast.labelled_rows import labelled_parts


def no_change(predictions: pd.DataFrame) -> dict[str, float]:
    """Accuracy and balanced accuracy of "the grade stays as it is", averaged over the future horizons."""
    if "current" not in predictions:
        return {}
    scores: dict[str, float] = {}
    for (target, _), rows in labelled_parts(predictions).items():
        rows = rows[(rows["horizon"] > 0) & rows["current"].notna() & (rows["current"] != "")]
        if len(rows):
            stays = (rows["observed"].astype(str) == rows["current"].astype(str)).astype(float)
            recall = stays.groupby([rows["horizon"], rows["observed"]], observed=True).mean()
            scores.setdefault(f"{target} accuracy", stays.groupby(rows["horizon"]).mean().mean())
            scores.setdefault(f"{target} balanced accuracy", recall.groupby(level=0).mean().mean())
    return scores
