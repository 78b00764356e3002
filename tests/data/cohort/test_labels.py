from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.cohort.labels import match_labels
from monai_climat.data.cohort.visits import Cohort
from monai_climat.errors import UserError

FINAL = 3
grade = st.integers(-1, FINAL)


def tenths(low, high):
    return st.integers(low, high).map(lambda count: Fraction(count, 10))


def cohort_of(visits):
    return Cohort.of_rows("made up", pd.DataFrame(visits, columns=["subject", "side", "time"]).astype({"time": float}))


def by_definition(visits, grades, index, horizon, tolerance, final):
    """The rule as the manual states it, in exact arithmetic."""
    *track, now = visits[index]
    graded = [
        (time, grade) for (*other, time), grade in zip(visits, grades, strict=True) if other == track and grade >= 0
    ]
    if any(grade == final and time <= now + horizon for time, grade in graded):
        return final
    later = sorted((abs(time - now - horizon), time, grade) for time, grade in graded if time > now)
    return later[0][2] if later and later[0][0] <= tolerance else -1


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    table=st.dictionaries(
        st.tuples(st.sampled_from("ab"), st.sampled_from("LR"), tenths(-5, 30)), st.tuples(grade, grade), min_size=8
    ),
    horizons=st.lists(tenths(1, 25), max_size=3),
    tolerance=tenths(0, 12),
)
def test_labels_equal_a_brute_force_reference(table, horizons, tolerance):
    visits = sorted(table)
    grades = np.array([table[visit] for visit in visits])
    labels = match_labels(cohort_of(visits), grades, list(map(float, horizons)), float(tolerance), absorbing={1: FINAL})
    for index in range(len(visits)):
        for target, final in enumerate([None, FINAL]):
            future = [by_definition(visits, grades[:, target], index, h, tolerance, final) for h in horizons]
            assert labels[index, target].tolist() == [grades[index, target], *future]


def test_a_blank_follow_up_is_missing_and_improvement_is_kept():
    cohort = cohort_of([("a", "L", time) for time in (0, 1, 2.5)])
    labels = match_labels(cohort, np.array([[2], [-1], [1]]), [1, 2, 4], 0.5, absorbing={0: FINAL})
    assert labels[0, 0].tolist() == [2, -1, 1, -1]


def test_a_replacement_persists_without_further_visits():
    cohort = cohort_of([("a", "L", 0), ("a", "L", 2), ("a", "R", 0)])
    labels = match_labels(cohort, np.array([[1], [FINAL], [1]]), [1, 2, 8], 0.5, absorbing={0: FINAL})
    assert labels[:, 0].tolist() == [[1, -1, FINAL, FINAL], [FINAL] * 4, [1, -1, -1, -1]]


@pytest.mark.parametrize(("horizons", "tolerance"), [([0], 0.5), ([float("nan")], 0.5), ([1], -1)])
def test_impossible_settings_are_refused(horizons, tolerance):
    with pytest.raises(UserError, match="horizons"):
        match_labels(cohort_of([("a", "", 0)]), np.array([[0]]), horizons, tolerance)
