"""What a person's earlier visits add to today's, as a fixed number of columns."""

import numpy as np
import pandas as pd

GRADE_FEATURES, TIME_FEATURES = 4, 2


def history_width(targets: int, numbers: int) -> int:
    return TIME_FEATURES + GRADE_FEATURES * targets + numbers


def summarise_history(tracks: np.ndarray, times: np.ndarray, grades: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Summaries of the visits before each one, from rows sorted by track and time. A first visit's are all zero.

    The columns are the years since the first visit and the number of earlier visits (both as ln(1 + x)); for each
    target the previous, mean and highest earlier grade less today's, and the years spent at today's grade; and for each
    number its earlier mean less today's value.
    """
    time = pd.Series(times).groupby(tracks)
    columns = [np.log1p(times - time.transform("first")), np.log1p(time.cumcount())]
    today = pd.DataFrame(np.where(grades >= 0, grades, np.nan))
    previous = today.groupby(tracks).shift().groupby(tracks).ffill()
    changed_at = pd.DataFrame(np.where(today.notna() & (today != previous), times[:, None], np.nan))
    columns += [
        previous - today,
        _earlier_mean(today, tracks) - today,
        previous.groupby(tracks).cummax() - today,
        np.log1p(times[:, None] - changed_at.groupby(tracks).ffill()),
    ]
    if numbers.shape[1]:
        columns.append(_earlier_mean(pd.DataFrame(numbers, dtype=float), tracks) - numbers)
    return np.nan_to_num(np.column_stack(columns)).astype(np.float32)


def _earlier_mean(values: pd.DataFrame, tracks: np.ndarray) -> pd.DataFrame:
    total, count = (
        part.groupby(tracks).cumsum().groupby(tracks).shift() for part in (values.fillna(0), values.notna())
    )
    return total / count.where(count > 0)
