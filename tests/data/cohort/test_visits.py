import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import inspect_cohort, read_cohort
from monai_climat.errors import UserError
from tests.data.cohorts import made_up, problems_of, save

CLEAN = """subject,side,time,split,site,image,grade,bmi,volume,région
007,L,0,train,Zürich,images/é1.png,1,22.5,1718.5,forêt
007,L,1.025,train,Zürich,images/é2.png,2,,12000,forêt
007,R,0,train,Zürich,,0,22.5,900,forêt
7,R,0,val,Oulu,images/c.png,,31,0,côte
8,L,0.5,test,Oulu,images/d.png,2,28.125,2500,côte
"""
HEADER, *ROWS = CLEAN.splitlines()


def rewrite(change, **options):
    return change(pd.read_csv(io.StringIO(CLEAN), dtype={"subject": str})).to_csv(index=False, **options)


def shout(table):
    loud = {column: table[column].str.upper() for column in ("split", "région")}
    return table.assign(**loud, side=table["side"].str.lower()).rename(columns=str.upper)


FORMS = {
    "semicolons and decimal commas": rewrite(lambda table: table, sep=";", decimal=","),
    "quoted decimal commas": rewrite(lambda table: table, decimal=","),
    "thousands": CLEAN.replace("1718.5", '"1,718.5"').replace("12000", '"12,000"'),
    "German thousands": rewrite(lambda table: table, sep=";", decimal=",").replace("12000,0", "12.000"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Windows paths": CLEAN.replace("/", "\\"),
    "decomposed accents": CLEAN.replace("région", "re\u0301gion").replace("ê", "e\u0302", 1),
    "letter case": rewrite(shout),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,,,,\n"),
    "title": "Knee study\nExported 3 May, by the clinic\n\n" + CLEAN,
    "NA": rewrite(lambda table: table, na_rep="NA"),
    "SPSS": rewrite(lambda table: table, na_rep="#NULL!"),
    "split at one visit only": CLEAN.replace("1.025,train", "1.025,"),
    "two forms for one visit": CLEAN.replace("é1.png,1,22.5,", "é1.png,1,,") + "007,L,0,,,,,22.5,,\n",
    "dot": rewrite(lambda table: table, na_rep="."),
    "2.0 for 2": CLEAN.replace(".png,2,", ".png,2.0,", 1),
    "left for L": CLEAN.replace(",L,", ",left,").replace(",R,", ",Right,").replace(",val,", ",Validation,"),
    "row order": "\n".join([HEADER, *ROWS[::-1]]),
    "column order": rewrite(lambda table: table.iloc[:, ::-1]),
    "repeated row": CLEAN + ROWS[1].replace(",2,", ",2.0,"),
    "index column": pd.read_csv(io.StringIO(CLEAN), dtype=str).to_csv(),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
}


def result(source):
    cohort = read_cohort(source)
    options = {"classes": {"région": ["côte", "forêt"]}, "fit_rows": np.ones(len(cohort), bool)}
    schema = Schema.fit(cohort, targets=["grade"], variables="all", **options)
    return (
        cohort.visits[["subject", "side", "time", "image", "site", "split"]].to_numpy().tolist(),
        unicodedata.normalize("NFC", str(schema.to_dict()).lower()),
        schema.grades(cohort).tolist(),
        np.nan_to_num(schema.values(cohort), nan=-9).tolist(),
    )


def test_the_clean_table(tmp_path):
    visits, _, grades, values = result(save(tmp_path, CLEAN))
    assert visits[1] == ["007", "L", 1.025, str(tmp_path / "images/é2.png"), "Zürich", "train"]
    assert [visit[0] for visit in visits] == ["007", "007", "007", "7", "8"]
    assert grades == [[1], [2], [0], [-1], [2]]
    assert values == [[22.5, 1, 1718.5], [-9, 1, 12000], [22.5, 1, 900], [31, 0, 0], [28.125, 0, 2500]]


@pytest.mark.parametrize("form", FORMS)
def test_a_table_saved_in_another_way_gives_the_same_result(tmp_path, form):
    assert result(save(tmp_path, FORMS[form], "other.csv")) == result(save(tmp_path, CLEAN))


def test_excel_and_frames_give_the_same_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"subject": str})
    frame.to_excel("visits.xlsx", index=False, startrow=2, startcol=1)
    assert result("visits.xlsx") == result(frame) == result(frame.to_dict("records")) == result(save(tmp_path, CLEAN))


def test_repeats_merge_with_a_notice_and_disagreement_is_fatal(tmp_path):
    found, text = problems_of(tmp_path, "subject,time,grade\na,0,1\na,0.0,1.0\nb,0,1\nb,0,2\nb,0,\n")
    assert found == [(3, "subject", False), (5, "subject", True), (6, "subject", False)]
    assert "row 4 (same subject, side and time) but disagrees with it on 'grade'" in text


@pytest.mark.parametrize("code", [".a", ".Z", "._", ".b. Refused", "UNK", "ASKU", "NASK"])
def test_missing_codes_of_other_programs_are_blank(code):
    table = made_up(4).astype(object)
    table.loc[0, ["grade", "sex", "bmi"]] = code
    assert read_cohort(table).visits.loc[0, ["grade", "sex", "bmi"]].isna().all()


def test_a_code_that_could_be_a_category_is_missing_only_among_numbers():
    visits = read_cohort([{"bmi": "NI", "country": "NI"}, {"bmi": 21, "country": "FI"}]).visits
    assert visits.fillna("")[["bmi", "country"]].to_numpy().tolist() == [["", "NI"], ["21", "FI"]]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (made_up(9).rename(columns={"time": "visit_date"}), "no column 'time' or 'date'.*If 'visit_date' holds"),
        (made_up(9).rename(columns={"time": "redcap_event_name"}), "If 'redcap_event_name' holds"),
        (made_up(9).drop(columns="time"), "no column 'time' or 'date'.*Add a column"),
        (made_up(20, visits=2).assign(time=[0, 0, 1, 1] * 10, subject=np.arange(40) // 4, eye=[*"LR"] * 20), "'eye'"),
    ],
)
def test_a_misnamed_column_is_one_problem_and_not_many_duplicates(table, cause):
    (problem,) = inspect_cohort(table).problems
    assert problem.fatal and re.search(cause, str(problem))


def test_every_problem_comes_with_its_row(tmp_path):
    rows = [",L,0,train", "a,1,0,train", "b,L,,train", "c,L,0,held", "d,L,0,val", "d,,1,val", "1.2E+11,L,0,val"]
    found, _ = problems_of(tmp_path, "\n".join(["subject,side,time,split", *rows]))
    columns = ["subject", "side", "time", "split", "side", "subject"]
    assert sorted(found) == [(row, column, True) for row, column in zip([2, 3, 4, 5, 7, 8], columns, strict=True)]
    with pytest.raises(UserError, match="row 2.*monai-climat check") as error:
        read_cohort(tmp_path / "visits.csv")
    assert "\n" not in str(error.value)


def test_ids_that_differ_in_case_are_one_person_but_zeros_count(tmp_path, capsys):
    cohort = read_cohort(save(tmp_path, "subject,time\nAB1,0\nab1,1\nAB1,2\n007,0\n7,0\n"))
    assert cohort.visits["subject"].tolist() == ["007", "7", "AB1", "AB1", "AB1"]
    assert cohort.series_ids.tolist() == [0, 1, 2, 2, 2]
    notices = capsys.readouterr().err
    assert "'ab1'" in notices and "'007'" in notices


def test_cases_in_memory_get_defaults_and_keep_their_order():
    visit = read_cohort({"Side": "left", "age": 61, "time": None, "row": "x"}).visits.iloc[0]
    assert visit.tolist() == ["case-1", "L", 0.0, "", "", "", 1, "61", "x"]
    assert read_cohort([{"age": age} for age in range(12)]).visits["age"].tolist() == [str(age) for age in range(12)]
    with pytest.raises(UserError, match="no 'subject'"):
        read_cohort([{"time": 0}, {"time": 1}])
    with pytest.raises(UserError, match="no rows"):
        read_cohort([])
