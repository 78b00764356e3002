import numpy as np
import pytest

from monai_climat.data.cohort.leaks import find_leaks
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import read_cohort
from tests.data.cohorts import made_up


def flagged(table, about="future"):
    cohort = read_cohort(table)
    schema = Schema.fit(cohort, targets=["grade"], variables="all")
    return {problem.column: problem.fatal for problem in find_leaks(cohort, schema) if about in problem.message}


def test_the_future_is_flagged_and_the_past_is_not():
    rng = np.random.default_rng(1)
    table = made_up(150, visits=6)
    table = table[table["time"] < np.repeat(rng.uniform(1.5, 6, 150), 6)]
    grade = table.groupby("subject")["grade"]
    table = table.assign(
        final=grade.transform("last"),
        following=grade.shift(-1).map(dict(enumerate("edcba"))),
        blurred=grade.shift(-1) + rng.normal(0, 0.1, len(table)),
        progressor=np.where(grade.transform("last") > grade.transform("first"), "yes", None),
        survival=table.groupby("subject")["time"].transform("max") * 365,
        first=grade.transform("first"),
        previous=grade.shift(1),
        today=table["grade"],
        person=table["subject"].astype(int),
    )
    found = flagged(table)
    assert set(found) == {"final", "following", "blurred", "progressor", "survival"}
    assert found["final"] and found["following"] and not found["progressor"] and not found["survival"]


@pytest.mark.parametrize("people", [10, 30, 300])
def test_an_honest_marker_that_fixes_todays_grade_is_not_flagged(people):
    for seed in range(3):
        assert flagged(made_up(people, seed=seed)) == {}


def test_a_variable_that_defines_todays_grade_earns_a_warning():
    table = made_up(100).sort_values("grade")
    table = table.assign(
        letters=(100 - 20 * table["marker"]).round(1),
        renamed=table["grade"].map(dict(enumerate("caebd"))),
        noisy=table["marker"] + np.random.default_rng(0).normal(0, 0.3, len(table)),
        constant=1,
    )
    assert flagged(table, "defines today's grade") == {"marker": False, "letters": False, "renamed": False}


def test_single_visits_have_no_future():
    assert flagged(made_up(40, visits=1)) == {}
