"""The label of each visit at each horizon."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from monai_climat.data.cohort.visits import Cohort
from monai_climat.errors import UserError

TICKS_A_YEAR = 1_000_000


def match_labels(
    cohort: Cohort,
    grades: np.ndarray,
    horizons: Sequence[float],
    tolerance: float,
    *,
    absorbing: Mapping[int, int] | None = None,
) -> np.ndarray:
    """Labels as int64 [visits, targets, 1 + horizons], -1 where missing. Slot 0 is today's grade.

    The label at horizon h is the grade at the later graded visit, of the same person and side, that is nearest to
    `time + h`, if it is within `tolerance` years. Of two equally near visits the earlier counts. `absorbing` maps a
    target's index to a class, such as a replaced joint, that labels every horizon from its first visit on.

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

    # Whole ticks make ties and the tolerance exact. The tracks lie on one axis, too far apart to reach each other.
    tracks = cohort.series_ids
    time = cohort.visits["time"].to_numpy()
    since = np.minimum(time - time[np.searchsorted(tracks, tracks)], 1000)
    ticks = np.rint(since * TICKS_A_YEAR).astype(np.int64)
    offsets = [round(horizon * TICKS_A_YEAR) for horizon in horizons]
    reach = round(tolerance * TICKS_A_YEAR)
    now = tracks * (ticks.max() + max(offsets) + reach + 1) + ticks
    never = np.iinfo(np.int64).max // 2

    for target, column in enumerate(grades.T):
        graded = column >= 0
        when = np.concatenate([[-never], now[graded], [never]])
        grade = np.concatenate([[-1], column[graded], [-1]])
        final = (absorbing or {}).get(target)
        final_from = np.full(tracks[-1] + 1, never)
        if final is not None:
            np.minimum.at(final_from, tracks[column == final], now[column == final])
        for slot, offset in enumerate(offsets, start=1):
            due = now + offset
            after = np.searchsorted(when, due)
            before_is_nearer = (when[after - 1] > now) & (due - when[after - 1] <= when[after] - due)
            nearest = after - before_is_nearer
            labels[:, target, slot] = np.where(np.abs(when[nearest] - due) <= reach, grade[nearest], -1)
            if final is not None:
                labels[final_from[tracks] <= due, target, slot] = final
    return labels
