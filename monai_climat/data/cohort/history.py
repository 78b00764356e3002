"""What a person's earlier visits add to today's, as a fixed number of columns."""

import numpy as np
import pandas as pd

TIME_FEATURES = 2
GRADE_FEATURES = 4  # for each target


def history_width(targets: int, numbers: int) -> int:
    return TIME_FEATURES + GRADE_FEATURES * targets + numbers


def last_known_grades(series_ids: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """The grades, with each missing one (-1) replaced by the last earlier one of its series, if there is any."""
    return _with_gaps(grades).groupby(series_ids).ffill().fillna(-1).to_numpy(np.int64, copy=True)


def summarise_history(
    series_ids: np.ndarray, times: np.ndarray, grades: np.ndarray, numbers: np.ndarray, shown: np.ndarray | None = None
) -> np.ndarray:
    """Summaries of the visits before each one, from rows sorted by series and time. A first visit's are all zero.

    The columns are the years since the first visit and the number of earlier visits, both as ln(1 + x). Then, for each
    target, come the previous, the mean and the highest earlier grade less today's, and the years spent at today's
    grade. Last, for each number, comes its earlier mean less today's value.

    Args:
        shown: the grades that count as today's; by default the visits' own.
    """
    by_series = pd.Series(times).groupby(series_ids)
    recorded = _with_gaps(grades)
    today = recorded if shown is None else _with_gaps(shown)
    previous = recorded.groupby(series_ids).shift().groupby(series_ids).ffill()
    changed_at = pd.DataFrame(np.where(recorded.notna() & (recorded != previous), times[:, None], np.nan))
    columns = [
        np.log1p(times - by_series.transform("first")),
        np.log1p(by_series.cumcount()),
        previous - today,
        _earlier_mean(recorded, series_ids) - today,
        previous.groupby(series_ids).cummax() - today,
        np.log1p(times[:, None] - changed_at.groupby(series_ids).ffill()),
    ]
    if numbers.shape[1]:
        columns.append(_earlier_mean(pd.DataFrame(numbers, dtype=float), series_ids) - numbers)
    return np.nan_to_num(np.column_stack(columns)).astype(np.float32)


def _with_gaps(grades: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(np.where(grades >= 0, grades, np.nan))


def _earlier_mean(values: pd.DataFrame, series_ids: np.ndarray) -> pd.DataFrame:
    total = values.fillna(0).groupby(series_ids).cumsum().groupby(series_ids).shift()
    count = values.notna().groupby(series_ids).cumsum().groupby(series_ids).shift()
    return total / count.where(count > 0)
