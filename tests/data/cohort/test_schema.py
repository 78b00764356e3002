import json
import shlex

import numpy as np
import pytest

from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.splits import assign_splits
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.errors import UserError
from tests.data.cohorts import made_up


def cohort_of(**columns):
    return read_cohort([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])


def fit(cohort, variables="all", **options):
    return Schema.fit(cohort, targets=["grade"], variables=variables, **options)


@pytest.mark.parametrize(
    "order",
    [
        ["2", "9", "10"],
        ["0", "0.5", "1"],
        ["0", "1", "2", "3", "4", "TKR"],
        ["CN", "MCI", "AD"],
        ["CN", "MCI", "Dementia"],
        ["None", "Mild", "Moderate", "Severe"],
        ["I", "II", "III", "IV", "V"],
        ["no", "yes"],
        ["stage 2", "stage 3a", "stage 3b", "stage 10"],
        ["0-1", "2", "3"],
    ],
)
def test_known_scales_order_themselves(order):
    cohort = cohort_of(grade=order[::-1])
    schema = fit(cohort)
    assert schema.classes == {"grade": order}
    assert schema.grades(cohort)[::-1, 0].tolist() == list(range(len(order)))


def test_other_text_grades_need_classes_and_the_hint_is_safe_to_paste():
    cohort = cohort_of(grade=["wet", "dry $(x) 'y'", "WET"])
    with pytest.raises(UserError, match="order") as error:
        fit(cohort)
    hint = shlex.split(str(error.value).split("--classes ")[1].removesuffix("."))
    assert fit(cohort, classes=json.loads(hint[0])).grades(cohort)[:, 0].tolist() == [1, 0, 1]


def test_merged_grades_share_a_class():
    cohort = cohort_of(grade=[0, "1.0", 2, "tkr", None])
    schema = fit(cohort, merge={"Grade": {0: "0-1", "1": "0-1"}, "other": {}})
    assert schema.classes == {"grade": ["0-1", "2", "TKR"]}
    assert schema.grades(cohort)[:, 0].tolist() == [0, 0, 1, 2, -1]
    assert schema.grades(cohort_of(grade=["0-1"])).tolist() == [[0]]
    assert schema.grades(cohort_of(age=[1])).tolist() == [[-1]]


def test_zero_is_a_value_and_text_is_a_category():
    cohort = cohort_of(grade=[0, 1, 1], injury=[0, None, 1], sex=["m", " F", "f"], kl=[2, "TKR", 3], code=[5, 7, 5])
    schema = fit(cohort, ["injury", "Sex", "kl", "code"], classes={"code": [7, 5]})
    assert [variable.kind for variable in schema.variables] == ["number", "category", "category", "category"]
    np.testing.assert_array_equal(schema.values(cohort), [[0, 1, 0, 1], [np.nan, 0, 2, 0], [1, 0, 1, 1]])
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict(), allow_nan=False))) == schema


def test_groups_and_measurements():
    cohort = cohort_of(grade=[0, 1], a=[1, 2], b=[5, 3], icv=[7, 8], age=[60, 70])
    options = {"groups": {"ab": ["a", "b"]}, "measurements": ["icv"]}
    everything = fit(cohort, **options).variables
    assert [(v.name, v.columns, v.imaging, v.low, v.high) for v in everything] == [
        ("ab", ["a", "b"], False, [1, 3], [2, 5]),
        ("age", ["age"], False, [60], [70]),
        ("icv", ["icv"], True, [7], [8]),
    ]
    assert fit(cohort, ["age"], **options).columns == ["grade", "age", "icv"]
    assert fit(cohort, "none", **options).values(cohort).shape == (2, 0)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"age": [1, 2, 3, 4]}, {"variables": None}, "could be variables: age"),
        ({"age": [1, 2, 3, 4]}, {"variables": ["agee"]}, "Did you mean 'age'"),
        ({}, {"variables": ["grade"]}, "is a target"),
        ({"bmi": [21, "high", 23, 24]}, {}, "row 2, column 'bmi', value 'high': this is not a number"),
        ({"bmi": [21, "1e60", 23, 24]}, {}, "row 2, column 'bmi'"),
        ({"volume": ["1,234", "2,500", "3,100", "4,000"]}, {}, "ambiguous"),
        ({"grade": [0, 1, "two", 2]}, {}, "row 3, column 'grade', value 'two'"),
        ({"grade": [0, 1, 2, 99]}, {}, "row 4.*far from the other grades"),
        ({"grade": [1, 1, 1, 1]}, {}, "only the grade 1"),
        ({"grade": [None] * 4}, {}, "no grade"),
        ({}, {"classes": {"grade": [0, 1]}}, "row 3.*does not know this grade"),
        ({}, {"classes": {"grde": [0, 1]}}, "Did you mean 'grade'"),
        ({}, {"classes": {"grade": [0, 1, "1.0"]}}, "each of them once"),
        ({}, {"classes": [0, 1]}, "a list for each column"),
    ],
)
def test_unusable_columns_name_the_cause(columns, options, message):
    with pytest.raises(UserError, match=message):
        fit(cohort_of(**{"grade": [0, 1, 2, 2], **columns}), **options)


def test_a_measurement_is_no_target():
    with pytest.raises(UserError, match="no column of grades"):
        Schema.fit(read_cohort(made_up(20)), targets="bmi", variables="none")


def test_ids_and_notes_never_become_categories(capsys):
    table = made_up(20).assign(name=lambda table: "person " + table["subject"], empty=None)
    table.loc[3, "bmi"] = -999
    assert "person" not in str(fit(read_cohort(table)).to_dict())
    warnings = capsys.readouterr().err
    assert "'name'" in warnings and "'empty'" in warnings and "row 4, column 'bmi', value '-999'" in warnings
    with pytest.raises(UserError, match="looks like an id"):
        fit(read_cohort(table), ["name"])


def test_test_rows_change_nothing_fitted(capsys):
    table = made_up(40).assign(split=lambda table: np.where(table["subject"].astype(int) % 4, "train", "test"))
    changed = table.copy()
    changed.loc[changed["split"] == "test", ["grade", "bmi", "sex"]] = [7, 1000.0, "other"]
    fitted = []
    for cohort in map(read_cohort, (table, changed)):
        split = assign_splits(cohort, ["grade"], seed=0)
        fitted.append((split.tolist(), fit(cohort, fit_rows=split != "test")))
    assert fitted[0] == fitted[1]
    assert capsys.readouterr().err.count("Warning") == 3


def test_new_data_is_never_silently_misread():
    schema = fit(cohort_of(grade=[0, 1], age=[40, 80], sex=["F", "M"], bmi=[20, 30]))
    new = cohort_of(grade=[None, 5, 0, 0, 0], age=[85, 60, 110, 6100, "old"], sex=["f", None, "X", "M", "M"])

    def found(**options):
        return {(problem.row, problem.column): problem.fatal for problem in schema.problems(new, **options)}

    always = {(None, "bmi"): True, (5, "age"): True, (3, "age"): False}
    assert found() == {**always, (2, "grade"): True, (3, "sex"): True, (4, "age"): True}
    assert found(strict=False) == {**always, (2, "grade"): False, (3, "sex"): False, (4, "age"): False}
