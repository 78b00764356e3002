from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.data.cohort.labels import follow_up, match_labels
from monai_climat.data.cohort.visits import Cohort
from monai_climat.errors import UserError

grade = st.integers(-1, 3)


def tenths(low, high):
    return st.integers(low, high).map(lambda count: Fraction(count, 10))


def cohort_of(visits):
    return Cohort.of_rows("made up", pd.DataFrame(visits, columns=["subject", "side", "time"]).astype({"time": float}))


def by_definition(visits, grades, index, horizon, tolerance):
    """The rule as the manual states it, in exact arithmetic."""
    *track, now = visits[index]
    graded = [
        (time, grade) for (*other, time), grade in zip(visits, grades, strict=True) if other == track and grade >= 0
    ]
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
    labels = match_labels(cohort_of(visits), grades, list(map(float, horizons)), float(tolerance))
    for index in range(len(visits)):
        for target in range(2):
            future = [by_definition(visits, grades[:, target], index, h, tolerance) for h in horizons]
            assert labels[index, target].tolist() == [grades[index, target], *future]


def test_a_blank_follow_up_is_missing_and_improvement_is_kept():
    cohort = cohort_of([("a", "L", time) for time in (0, 1, 2.5)])
    labels = match_labels(cohort, np.array([[2], [-1], [1]]), [1, 2, 4], 0.5)
    assert labels[0, 0].tolist() == [2, -1, 1, -1]


@pytest.mark.parametrize(("horizons", "tolerance"), [([0], 0.5), ([float("nan")], 0.5), ([1], -1)])
def test_impossible_settings_are_refused(horizons, tolerance):
    with pytest.raises(UserError, match="horizons"):
        match_labels(cohort_of([("a", "", 0)]), np.array([[0]]), horizons, tolerance)


def test_follow_up_runs_to_the_first_final_state_or_to_the_last_row_of_that_side():
    cohort = cohort_of([("a", "L", time) for time in (0, 1, 2.5, 4)] + [("a", "R", time) for time in (0, 2, 3)])
    found = follow_up(cohort, np.array([1, -1, 4, 4, 0, 1, -1]), num_grades=3)
    assert found.years.tolist() == [2.5, 1.5, 0, 0, 3, 1, 0]
    assert found.outcome.tolist() == [1, 1, 1, 1, -1, -1, -1]
    assert found.next_years[[0, 1, 4, 5, 6]].tolist() == [2.5, 1.5, 2, 1, 0]
    assert found.next_class[[0, 1, 4, 5, 6]].tolist() == [4, 4, 1, -1, -1]
    assert found.ended_by([2, 2.5])[[0, 1, 4]].tolist() == [[False, True], [True, True], [False, False]]
