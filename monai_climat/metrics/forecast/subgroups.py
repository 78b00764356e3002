"""Splitting the rows of a predictions table by a column such as site, sex or age."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monai_climat.errors import UserError, suggest
from monai_climat.metrics.forecast.follow_up import is_filled

USUAL_COLUMNS = ("site", "sex")
MOST_NUMBERS = 10  # a column with more distinct numbers is a measurement
MOST_GROUPS = 60
NOT_RECORDED = "(not recorded)"
OTHERS = "(all others)"


def subgroup_labels(predictions: pd.DataFrame, columns: Sequence[str] | None) -> dict[str, pd.Categorical]:
    """Each row's subgroup, for each column. Without `columns`, for site and sex.

    A measurement is cut at its tertiles. Beyond the 60 largest groups, the rest form one. A blank column has no groups.
    """
    for column in columns or ():
        if column not in predictions:
            remedy = suggest(column, predictions.columns)
            raise UserError(f"There is no column '{column}' to form subgroups by. {remedy}")
    table = predictions.reindex(columns=list(dict.fromkeys(USUAL_COLUMNS if columns is None else columns)))
    return {column: _labels(table[column], measured=column != "site") for column in table}


def _labels(values: pd.Series, *, measured: bool) -> pd.Categorical:
    codes, distinct = pd.factorize(values.where(is_filled(values)))
    if not len(distinct):
        return pd.Categorical.from_codes(codes, [])
    names = pd.Series([f"{name:.15g}" if isinstance(name, float) else str(name) for name in distinct])
    numbers = pd.to_numeric(names, errors="coerce").to_numpy(float)
    recorded = codes[codes >= 0]
    numeric = np.isfinite(numbers).all()
    if measured and numeric and len(numbers) > MOST_NUMBERS:
        names = _tertiles(numbers, numbers[recorded])
    elif len(names) > MOST_GROUPS:
        smallest = np.argsort(-np.bincount(recorded), kind="stable")[MOST_GROUPS:]
        names[smallest] = OTHERS
    order = names[np.argsort(numbers if numeric else names.to_numpy(object))]
    groups = pd.Index([NOT_RECORDED, *order]).unique()
    # A blank has the code -1, and so finds the last entry.
    return pd.Categorical.from_codes(groups.get_indexer([*names, NOT_RECORDED])[codes], groups)


def _tertiles(numbers: np.ndarray, of_rows: np.ndarray) -> pd.Series:
    """For each distinct number, the name of its third of the rows. The cuts are rounded to four digits."""
    low, high = (float(f"{cut:.4g}") for cut in np.quantile(of_rows, [1 / 3, 2 / 3]))
    names = np.array([f"up to {low:g}", f"over {low:g}, up to {high:g}", f"over {high:g}"])
    return pd.Series(names[np.searchsorted([low, high], numbers)])
