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
        ["None", "Doubtful", "Minimal", "Moderate", "Severe"],
        ["0: None", "2: Mild", "10: Extreme"],
        ["0. None", "0.5. Questionable", "1. Mild"],
        ["[0] Well", "[1] Ill"],
        ["Well (0)", "Ill (1)"],
        ["-2", "-1", "0", "1", "2"],
        ["6", "7", "8", "9"],
        ["0", "25", "50", "100"],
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
    assert json.loads(hint[0]) == {"grade": ["BEST", "NEXT", "WORST"]}  # An alphabetical list would pass for an order.
    assert fit(cohort, classes={"grade": ["dry $(x) 'y'", "wet"]}).grades(cohort)[:, 0].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        ([0, 1], [-99]),
        ([0, 1], [9]),
        ([0, 0.5, 1, 2], [99]),
        ([0, 1, 2, 3], [-7, -8, -9]),
        ([0, 1, 2, 3], [-1]),
        ([0, 1, 2, 3, 4], [7, 8, 9]),
        ([0, 1, 2, 3, 4], [22]),
        (["0: None", "1: Mild"], ["2: Unknown"]),
    ],
)
def test_codes_for_a_missing_grade_are_refused_unless_listed(scale, codes):
    cohort = cohort_of(grade=scale + codes)
    _, problems = Schema.inspect(cohort, targets="grade", variables="none")
    assert [(problem.value, problem.fatal) for problem in problems] == [(str(code), True) for code in codes]
    assert len(fit(cohort, classes={"grade": scale + codes}).classes["grade"]) == len(scale + codes)


def test_a_wide_table_is_called_so():
    cohort = cohort_of(grade_0=[0, 1, 2], grade_m12=[1, 1, 2])
    with pytest.raises(UserError, match="wide table.*grade_0, grade_m12"):
        fit(cohort)
    (problem,) = Schema.inspect(cohort, targets=[], variables="none")[1]
    assert problem.fatal and "one row for each visit" in problem.remedy


def test_merged_grades_share_a_class():
    cohort = cohort_of(grade=[0, "1.0", 2, "tkr", None])
    schema = fit(cohort, merge={"Grade": {0: "0-1", "1": "0-1"}, "other": {}})
    assert schema.classes == {"grade": ["0-1", "2", "TKR"]}
    assert schema.grades(cohort)[:, 0].tolist() == [0, 0, 1, 2, -1]
    assert schema.grades(cohort_of(grade=["0-1"])).tolist() == [[0]]
    assert schema.grades(cohort_of(age=[1])).tolist() == [[-1]]


def test_zero_is_a_value_and_text_is_a_category():
    columns = {"injury": [0, None, 1], "sex": ["m", " F", "f"], "kl": [2, "TKR", 3], "code": [5, 7, 5]}
    cohort = cohort_of(grade=[0, 1, 1] * 3, **{name: cells * 3 for name, cells in columns.items()})
    schema = fit(cohort, ["injury", "Sex", "kl", "code"], classes={"code": [7, 5]})
    assert [variable.kind for variable in schema.variables] == ["number", "category", "category", "category"]
    np.testing.assert_array_equal(schema.values(cohort)[:3], [[0, 1, 0, 1], [np.nan, 0, 2, 0], [1, 0, 1, 1]])
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict(), allow_nan=False))) == schema


def test_groups_and_measurements():
    cohort = cohort_of(grade=[0, 1] * 6, a=[1, 2] * 6, b=[5, 3] * 6, icv=[7, 8] * 6, age=[60, 70] * 6)
    options = {"groups": {"ab": ["a", "b"]}, "measurements": ["icv"]}
    everything = fit(cohort, **options).variables
    assert [(v.name, v.columns, v.imaging, v.low, v.high) for v in everything] == [
        ("ab", ["a", "b"], False, [1, 3], [2, 5]),
        ("age", ["age"], False, [60], [70]),
        ("icv", ["icv"], True, [7], [8]),
    ]
    assert fit(cohort, ["age"], **options).columns == ["grade", "age", "icv"]
    assert fit(cohort, "none", **options).values(cohort).shape == (12, 0)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"age": [1, 2, 3, 4]}, {"variables": None}, "could be variables: age"),
        ({"age": [1, 2, 3, 4]}, {"variables": ["agee"]}, "Did you mean 'age'"),
        ({}, {"variables": ["grade"]}, "is a target"),
        ({"bmi": [21, "high", 23, 24]}, {}, "row 2, column 'bmi', value 'high': this is not a number"),
        ({"crp": ["<7", "<7", "<7", 9]}, {}, "row 1, column 'crp', value '<7': this is not a number"),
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
    changed.loc[changed["split"] == "test", ["grade", "bmi", "sex"]] = [7, 1000.0, "X"]
    fitted = []
    for cohort in map(read_cohort, (table, changed)):
        split = assign_splits(cohort, ["grade"], seed=0)
        fitted.append((split.tolist(), fit(cohort, fit_rows=split != "test")))
    assert fitted[0] == fitted[1]
    assert capsys.readouterr().err.count("Warning") == 3


def test_new_data_is_never_silently_misread():
    schema = fit(cohort_of(grade=[0, 1] * 6, age=[40, 80] * 6, sex=["F", "M"] * 6, bmi=[20, 30] * 6))
    new = cohort_of(grade=[None, 5, 0, 0, 0], age=[85, 60, 110, 6100, "old"], sex=["f", None, "X", "M", "M"])

    def found(**options):
        return {(problem.row, problem.column): problem.fatal for problem in schema.problems(new, **options)}

    always = {(None, "bmi"): True, (5, "age"): True, (3, "age"): False}
    assert found() == {**always, (2, "grade"): True, (3, "sex"): True, (4, "age"): True}
    assert found(strict=False) == {**always, (2, "grade"): False, (3, "sex"): False, (4, "age"): False}


@pytest.mark.parametrize(("rare_people", "categories", "index"), [(1, ["F", "M"], np.nan), (3, ["F", "M", "other"], 2)])
def test_nothing_in_a_schema_comes_from_one_person(rare_people, categories, index):
    table = made_up(40)
    rare = table["subject"].astype(int) <= rare_people
    table.loc[rare, "sex"] = "HIV since 199" + table["subject"]
    table.loc[table["subject"] == "1", ["bmi", "only_one"]] = [61.3, 12.5]
    cohort = read_cohort(table)
    schema = fit(cohort, ["sex", "bmi", "only_one"])
    sex, bmi = schema.variables
    assert sex.categories == categories and "HIV" not in json.dumps(schema.to_dict())
    assert bmi.high[0] < 40 and bmi.low[0] % 1 == 0
    np.testing.assert_equal(schema.values(cohort)[0, 0], index)
    assert not any(problem.fatal for problem in sex.problems(cohort, strict=True))
    recoded = read_cohort(table.replace({"sex": {"F": "Female"}}))
    assert {problem.value for problem in sex.problems(recoded, strict=True) if problem.fatal} == {"Female"}


@pytest.mark.parametrize(("column", "code"), [("age", -9), ("bmi", 999), ("smoker", 9), ("change", -99)])
def test_a_code_among_numbers_counts_as_missing_only_if_training_had_one(column, code):
    table = made_up(40).assign(smoker=[0, 1] * 100, change=np.arange(200) % 19 - 9)
    coded = table.assign(**{column: table[column].mask(table.index % 7 == 0, code)})
    schema = fit(read_cohort(coded), [column])
    assert np.isnan(schema.values(read_cohort(coded))).sum() == 29
    assert not np.isnan(schema.values(read_cohort(table))).any()
    assert [problem.fatal for problem in schema.problems(cohort_of(**{column: [code]}))] == [False]
    assert fit(read_cohort(table), [column]).values(cohort_of(**{column: [code]})).tolist() == [[code]]


def test_a_value_recorded_only_at_entry_holds_for_later_visits():
    table = made_up(20)
    sparse = table.assign(sex=table["sex"].where(table["time"] == 0), bmi=table["bmi"].where(table["time"] < 1.5))
    values = fit(read_cohort(sparse), ["sex", "bmi"]).values(read_cohort(sparse))
    np.testing.assert_array_equal(values[:, 0], fit(read_cohort(table), ["sex"]).values(read_cohort(table))[:, 0])
    assert np.isnan(values[:, 1]).sum() == 60


def lab_values(seed, factor=1.0, people=200):
    return cohort_of(grade=[0, 1] * (people // 2), lab=np.random.default_rng(seed).lognormal(7, 0.7, people) * factor)


@pytest.mark.parametrize(("factor", "stopped"), [(1 / 60, True), (1 / 10, True), (18, True), (0.5, False), (2, False)])
def test_a_column_in_another_unit_is_stopped_but_a_sicker_hospital_is_not(factor, stopped):
    problems = fit(lab_values(0)).problems(lab_values(1, factor, people=50))
    assert [(problem.row, "another unit" in problem.message) for problem in problems if problem.fatal] == (
        [(None, True)] if stopped else []
    )


@pytest.mark.parametrize(("value", "fatal"), [(18, [True]), (60, [False]), (0, [False]), (300, []), (6000, [])])
def test_a_skewed_value_is_judged_on_its_own_scale(value, fatal):
    assert [problem.fatal for problem in fit(lab_values(0)).problems(cohort_of(lab=[value]))] == fatal


def test_a_schema_without_the_newer_fields_still_loads():
    variable = {"name": "age", "columns": ["age"], "kind": "number", "low": [45.0], "high": [80.0]}
    schema = Schema.from_dict({"targets": ["kl"], "classes": {"kl": ["0", "1"]}, "variables": [variable]})
    assert [problem.row for problem in schema.problems(cohort_of(age=[60, 610]))] == [2]
