import pandas as pd
import pytest

from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import inspect_cohort, read_cohort
from monai_climat.errors import UserError
from tests.data.cohorts import made_up


def records(*people):
    """A cohort with a yearly visit for each of a person's grades."""
    rows = [(person, time, grade) for person, grades in enumerate(people) for time, grade in enumerate(grades)]
    return read_cohort(pd.DataFrame(rows, columns=["subject", "time", "grade"], dtype=object))


def inspect(cohort, **options):
    return Schema.inspect(cohort, targets="grade", variables="all", **options)


def with_ends(**columns):
    visits = {"subject": list("aabbc"), "time": [0, 1, 0, 2, 0], "grade": [0, 1, 0, 0, 1]}
    return pd.DataFrame(visits | columns, dtype=object).dropna(axis="columns", how="all")


@pytest.mark.parametrize(
    ("last_grades", "options", "final_states"),
    [
        (["dead"], {}, ["dead"]),
        (["Deceased"], {}, ["Deceased"]),
        (["DEATH", "Liver transplant", "tkr"], {}, ["Liver transplant", "TKR", "DEATH"]),
        (["dead", "Died"], {}, ["dead"]),
        (["Dialysis", "dead"], {"final_grades": "dialysis"}, ["Dialysis", "dead"]),
        ([99], {"final_grades": [99]}, ["99"]),
        ([-1], {"final_grades": {"Grade": -1}}, ["-1"]),
        (["dead"], {"classes": {"grade": ["Dead", 2, 10]}}, ["Dead"]),
        (["dead"], {"classes": {"grade": [2, 10]}, "final_grades": ["TKR"]}, ["dead"]),
    ],
)
def test_final_states_are_the_last_classes(last_grades, options, final_states):
    cohort = records(*([10, 2, grade] for grade in last_grades))
    schema, problems = inspect(cohort, **options)
    assert problems == []
    assert schema.classes == {"grade": ["2", "10", *final_states]}
    assert Schema.from_dict(schema.to_dict()).final_states == {"grade": final_states}
    assert (schema.grades(cohort)[2::3] >= 2).all()


def test_a_labelled_code_is_final_by_its_label():
    assert inspect(records(["0: Well", "1: Ill", "9: Dead"]))[0].final_states == {"grade": ["9: Dead"]}


def test_a_misspelt_final_grade_is_refused():
    with pytest.raises(UserError, match="Did you mean 'dialysis'"):
        inspect(records([0, 1, "dialysis"]), final_grades="dialisys")


def test_the_first_final_state_lasts_and_a_later_grade_is_refused():
    cohort = records([0, "transplant", None, "dead"], [1, None], [0, "dead", 1])
    schema, problems = inspect(cohort)
    assert schema.grades(cohort)[:, 0].tolist() == [0, 2, 2, 2, 1, -1, 0, 3, 3]
    assert [(problem.row, problem.fatal) for problem in problems] == [(9, True)]


def test_a_grade_that_only_ever_ends_a_record_is_suggested():
    cohort = records(*[[0, 1, 1, 2]] * 6, *[[0, 0, 1, 1, 1]] * 6)
    (problem,) = inspect(cohort)[1]
    assert not problem.fatal and """--final_grades '["2"]'""" in problem.remedy
    assert inspect(cohort, final_grades=2)[1] == inspect(read_cohort(made_up(60)))[1] == []


@pytest.mark.parametrize(
    "columns",
    [
        {"end_time": [4, 4, 2, 2, 8]},
        {"end_time_months": [48, None, None, 24, 96]},
        {
            "date": ["2000-01-01", "2001-01-01", "2010-01-01", "2012-01-01", "2000-01-01"],
            "end_date": ["2004-01-01", None, "2012-01-01", "2012-01-01", "2008-01-01"],
        },
    ],
)
def test_the_end_of_follow_up_becomes_a_row_and_never_a_variable(columns):
    cohort = read_cohort(with_ends(end_status=["Alive", "alive", "dead", None, "Transplant"], **columns))
    schema, problems = inspect(cohort)
    assert (problems, schema.variables, schema.final_states) == ([], [], {"grade": ["Transplant", "dead"]})
    assert cohort.visits["time"].tolist() == pytest.approx([0, 1, 4, 0, 2, 2 + 1 / 365.25, 0, 8], abs=0.003)
    assert schema.grades(cohort)[:, 0].tolist() == [0, 1, -1, 0, 0, 3, 1, 2]
    assert cohort.is_visit.tolist() == [True, True, False, True, True, False, True, False]


@pytest.mark.parametrize(
    ("times", "statuses", "row", "message"),
    [
        ([3, 4, 2, 2, 1], "dead", 2, "differs from an earlier row"),
        ([3, 3, 2, 2, 1], ["dead", "alive", 0, 0, 0], 2, "differs from an earlier row"),
        ([3, 3, 1, 1, 1], "dead", 4, "ends before this visit"),
        ([3, 3, 2, 2, None], "dead", 5, "has no time"),
        ([36, 36, 24, 24, 12], "dead", 2, "may not be in years"),
        ([3, 3, 2, 2, 1], [0, 0, 0, 0, 1], 5, "a code does not say"),
        (None, "dead", None, "nothing says when"),
    ],
)
def test_an_unclear_end_of_follow_up_is_refused(times, statuses, row, message):
    (problem,) = inspect_cohort(with_ends(end_time=times, end_status=statuses)).problems
    assert (problem.row, problem.fatal) == (row, True) and message in problem.message


def test_an_unknown_status_must_be_named_as_a_final_state():
    cohort = read_cohort(with_ends(end_time=3, end_status=[0, 0, 0, 0, "relapse"]))
    assert [(problem.value, problem.fatal) for problem in inspect(cohort)[1]] == [("relapse", True)]
    assert inspect(cohort, final_grades="relapse")[0].classes == {"grade": ["0", "1", "relapse"]}
