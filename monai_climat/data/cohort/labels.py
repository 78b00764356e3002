"""What became of each visit: its grade at each horizon, and how its follow-up ended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monai_climat.data.cohort.visits import Cohort
from monai_climat.errors import UserError

TICKS_A_YEAR = 1_000_000


def match_labels(cohort: Cohort, grades: np.ndarray, horizons: Sequence[float], tolerance: float) -> np.ndarray:
    """Labels as int64 [visits, targets, 1 + horizons], -1 where missing. Slot 0 is today's grade.

    The label at horizon h is the grade at the later graded visit, of the same person and side, that is nearest to
    `time + h`, if it is within `tolerance` years. Of two equally near visits the earlier counts.

    >>> from monai_climat.data.cohort.visits import read_cohort
    >>> cohort = read_cohort([{"subject": "a", "time": time} for time in (0, 1.2)])
    >>> match_labels(cohort, np.array([[0], [3]]), [1, 2], 0.5)[0].tolist()
    [[0, 3, -1]]
    """
    if not all(0 < horizon < math.inf for horizon in horizons) or not 0 <= tolerance < math.inf:
        raise UserError(
            f"The horizons {list(horizons)} must be years above 0 (today is always included), "
            f"and the tolerance {tolerance} must be 0 or more."
        )
    labels = np.full((*grades.shape, 1 + len(horizons)), -1, dtype=np.int64)
    labels[:, :, 0] = grades
    if not len(cohort) or not len(horizons):
        return labels

    # Whole ticks make ties and the tolerance exact. The series lie on one axis, too far apart to reach each other.
    series = cohort.series_ids
    time = cohort.visits["time"].to_numpy()
    since = np.minimum(time - time[np.searchsorted(series, series)], 1000)
    ticks = np.rint(since * TICKS_A_YEAR).astype(np.int64)
    offsets = [round(horizon * TICKS_A_YEAR) for horizon in horizons]
    reach = round(tolerance * TICKS_A_YEAR)
    now = series * (ticks.max() + max(offsets) + reach + 1) + ticks
    never = np.iinfo(np.int64).max // 2

    for target, column in enumerate(grades.T):
        graded = column >= 0
        when = np.concatenate([[-never], now[graded], [never]])
        grade = np.concatenate([[-1], column[graded], [-1]])
        for slot, offset in enumerate(offsets, start=1):
            due = now + offset
            after = np.searchsorted(when, due)
            before_is_nearer = (when[after - 1] > now) & (due - when[after - 1] <= when[after] - due)
            nearest = after - before_is_nearer
            labels[:, target, slot] = np.where(np.abs(when[nearest] - due) <= reach, grade[nearest], -1)
    return labels


@dataclass
class FollowUp:
    """What is recorded after each row, for one target. Every field has one entry for each row.

    Attributes:
        years: from the row to the final state, or else to the last row of the same person and side.
        outcome: the final state that was reached, counted from 0, or -1 if follow-up was censored.
        next_years: from the row to the next one with a grade or a final state, or else to the last row.
        next_class: the class recorded in that row, or -1.
    """

    years: np.ndarray
    outcome: np.ndarray
    next_years: np.ndarray
    next_class: np.ndarray

    def select(self, rows: np.ndarray) -> "FollowUp":
        """The follow-up of some rows."""
        return FollowUp(*(array[rows] for array in vars(self).values()))

    def ended_by(self, horizons: Sequence[float]) -> np.ndarray:
        """Whether [rows, horizons] a final state was reached by each horizon."""
        return (self.outcome >= 0)[:, None] & (self.years[:, None] <= np.round(horizons, 6))


def follow_up(cohort: Cohort, classes: np.ndarray, num_grades: int) -> FollowUp:
    """Follow each row of a cohort, given one target's class indices. Those from `num_grades` on are final states.

    A final state lasts for good. Any other row, with a grade or without, shows that the person was still free of one.

    >>> from monai_climat.data.cohort.visits import read_cohort
    >>> cohort = read_cohort([{"subject": "a", "time": time} for time in (0, 1, 2.5)])
    >>> found = follow_up(cohort, np.array([0, -1, 2]), num_grades=2)
    >>> found.years.tolist(), found.outcome.tolist()
    ([2.5, 1.5, 0.0], [0, 0, 0])
    """
    time = cohort.visits["time"].to_numpy(float)
    series = cohort.series_ids
    rows = pd.DataFrame({"time": time, "state": classes})
    last_time = rows["time"].groupby(series).transform("last")
    end = rows[classes >= num_grades].reindex(rows.index).groupby(series).transform("first")
    following = rows[classes >= 0].reindex(rows.index).groupby(series).shift(-1).groupby(series).bfill()
    return FollowUp(
        years=(end["time"].fillna(last_time).to_numpy() - time).clip(min=0).round(6),
        outcome=(end["state"] - num_grades).fillna(-1).to_numpy(int),
        next_years=following["time"].fillna(last_time).to_numpy() - time,
        next_class=following["state"].fillna(-1).to_numpy(int),
    )
