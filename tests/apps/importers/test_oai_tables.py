import math
import shutil

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_climat.apps.importers.oai import import_oai
from monai_climat.apps.importers.oai.cells import is_prosthetic, one_of, parse_id, parse_number
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.errors import UserError
from tests.apps.importers import made_up_oai
from tests.apps.importers.running import reasons, run_import, values

EXPECTED = """\
subject,side,time,image,site,kl,jsl,jsm,osfl,osfm,ostl,ostm,age,sex,bmi,womac,injury,surgery
9000001,L,0.0,,A,0,0,0,,,,,61.0,M,27.5,0.0,0,0
9000001,L,1.0,,A,,,,,,,,62.0,M,,3.0,,0
9000001,L,2.0,,A,1,0,0,,,,,63.0,M,28.0,4.0,0,0
9000001,L,6.0,,A,2,0,1,,,,,67.0,M,29.0,5.0,1,0
9000001,R,0.0,,A,2,0,1,1,2,3,0,61.0,M,27.5,96.0,0,1
9000001,R,1.0,,A,1,0,1,1,2,3,0,62.0,M,,90.0,0,1
9000001,R,2.0,,A,2,0,2,,,,,63.0,M,28.0,80.0,1,1
9000001,R,6.0,,A,3,0,2,,,,,67.0,M,29.0,70.0,1,1
9000002,L,0.0,,B,4,0,3,,,,,70.0,F,31.2,12.5,,0
9000002,L,1.0,,B,4,0,3,,,,,71.0,F,31.0,14.0,,0
9000002,L,1.3689,,B,TKR,,,,,,,,F,,,,
9000002,R,0.0,,B,3,0,2,,,,,70.0,F,31.2,40.0,0,0
9000002,R,1.0,,B,TKR,,,,,,,,F,,,,
9000003,L,0.0,,C,3,2,0,,,,,,M,,,,
9000003,L,1.0,,C,,,,,,,,,M,,,,
9000003,L,4.0,,C,TKR,,,,,,,,M,,,,
9000003,R,0.0,,C,TKR,,,,,,,,M,,,,
9000004,L,0.0,,D,4,0,3,,,,,,F,,,,
9000004,L,2.0,,D,TKR,,,,,,,,F,,,,
9000004,R,0.0,,D,4,0,3,,,,,,F,,,,
9000004,R,2.0,,D,4,0,3,,,,,,F,,,,
9000004,R,2.0027,,D,TKR,,,,,,,,F,,,,
"""
FIRST_READINGS = "Semi-Quant Scoring_ASCII/kxr_sq_bu00.txt"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oai")
    return run_import("oai", made_up_oai.write_tables(folder / "download"), folder / "out")


@pytest.fixture
def download(tmp_path):
    return made_up_oai.write_tables(tmp_path / "download")


def edit(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def test_every_value_of_the_table(result):
    assert (result.folder / "visits.csv").read_text() == EXPECTED
    assert len(read_cohort(result.folder / "visits.csv")) == 22


def test_sas_tables_give_the_same_table(tmp_path):
    download = made_up_oai.write_tables(tmp_path / "download", ".sas7bdat")
    other_reader = pd.read_sas(next(download.glob("*/kxr_sq_bu00.sas7bdat")), encoding="latin1")
    assert other_reader["V00XRKL"].tolist() == [3, 2, 0, 3, 4, 3, 4, 4]
    assert (run_import("oai", download, tmp_path / "out").folder / "visits.csv").read_text() == EXPECTED


def test_a_zip_file_with_second_copies_and_resaved_tables_gives_the_same_table(download, tmp_path):
    made_up_oai.write_tables(download / "SAS", ".sas7bdat")
    shutil.copytree(download / "AllClinical_ASCII", download / "OAICompleteData_ASCII")
    edit(download / "General_ASCII/Enrollees.txt", b"ID|", b"A title|||\r\n\r\nID|")
    path = download / FIRST_READINGS
    resaved = pd.read_csv(path, sep="|", encoding="latin1", quoting=3).replace(r"^(\d)\.", r"\1,", regex=True)
    resaved.iloc[::-1].to_csv(path, sep="\t", index=False, decimal=",", encoding="utf-8-sig")
    result = run_import("oai", shutil.make_archive(tmp_path / "all", "zip", download), tmp_path / "out")
    assert (result.folder / "visits.csv").read_text() == EXPECTED
    assert "another copy of this table was used" in reasons(result, "kxr_sq_bu00.sas7bdat")


def test_a_blank_grade_is_never_a_replacement(result):
    assert values(result, "kl", subject="9000001", side="L") == ["0", "", "1", "2"]
    assert values(result, "kl", subject="9000003", side="L", time="1.0") == [""]


def test_a_knee_whose_grade_improves_is_kept(result):
    assert values(result, "kl", subject="9000001", side="R") == ["2", "1", "2", "3"]


def test_injury_is_accumulated_without_looking_ahead_and_a_blank_is_no_yes(result):
    assert values(result, "injury", subject="9000001", side="R") == ["0", "0", "1", "1"]  # told at 18 months
    assert values(result, "injury", subject="9000001", side="L") == ["0", "", "0", "1"]


def test_what_is_left_out_is_listed_with_its_reason(result):
    assert reasons(result, "9000005") == "no reading of either knee"
    assert reasons(result, "kxr_sq_rel_bu00") == "re-reads for reliability are not labels"
    assert reasons(result, "9000001 R month 0, kxr_sq_bu00.txt row 2").startswith("another project's reading")
    assert reasons(result, "9000004 L month 24") == "the knee had been replaced by then"
    assert {"item": "9000001 L", "reason": "not confirmed"} in result.dropped
    assert {"item": "9000001 R", "reason": "after the last contact in the download"} in result.dropped


def test_the_last_contact_is_a_row_without_grades(download, tmp_path):
    header = ["ID", "V99RNTCNT", "V99ERKRPCF", "V99ERKDAYS", "V99ELKRPCF"]
    rows = [["9000001", "11: 108-month", 3, 3000, "."], ["9000004", 7, ".", ".", "."]]
    made_up_oai.write(download / "General_ASCII/OUTCOMES99", header, rows)
    answers = [["9000002", 75, *["."] * 7], ["9000003", *["."] * 8]]
    made_up_oai.write(download / "AllClinical06", made_up_oai.clinical_header("06"), answers)
    result = run_import("oai", download, tmp_path / "out")
    last_rows = {(row["subject"][-1], row["side"]): (row["time"], row["kl"]) for row in result.rows}
    assert last_rows == {
        ("1", "L"): ("9.0", ""),
        ("1", "R"): ("8.2136", "TKR"),  # 3,000 days
        ("2", "L"): ("4.0", ""),
        ("2", "R"): ("1.0", "TKR"),
        ("3", "L"): ("1.0", ""),
        ("4", "L"): ("5.0", ""),
        ("4", "R"): ("5.0", ""),
    }


def test_the_counts_add_up(download, tmp_path):
    imported = import_oai(download, tmp_path / "out")
    flow = imported.flow

    def total(start):
        return sum(count for label, count in flow.items() if label.startswith(start))

    assert flow["readings found"] == 20 == total("readings used") + total("readings dropped")
    assert flow["people in Enrollees"] == 5 == flow["people kept"] + total("people dropped")
    assert sum(count for label, count in flow.items() if " dropped: " in label) == len(imported.dropped)


def test_projects_can_be_chosen(download, tmp_path):
    result = run_import("oai", download, tmp_path / "out", "--projects", "37,15")
    assert values(result, "kl", subject="9000001") == ["0", "", "1", "", "3", "1", "2", "3"]


def test_the_readings_alone_are_enough(download, tmp_path):
    result = run_import("oai", download / "Semi-Quant Scoring_ASCII", tmp_path / "out")
    assert values(result, "kl site age", subject="9000002", side="R") == ["3,,", "TKR,,"]
    assert "only .P marks a replacement" in reasons(result, "Outcomes99")


def test_duplicates_that_disagree_are_not_chosen_between(download, tmp_path):
    edit(download / FIRST_READINGS, b"|37|", b"|15|")
    result = run_import("oai", download, tmp_path / "out")
    assert values(result, "time", subject="9000001", side="R") == ["1", "2", "6"]
    assert reasons(result, "9000001 R month 0").count("duplicates in one project disagree") == 2


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (FIRST_READINGS, b"2: 2", b"two", "row 3, column V00XRKL: 'two' is not a number"),
        (FIRST_READINGS, b"2: 2", b"7", "row 3, column V00XRKL: looked for one of 0, 1, 2, 3, 4, but found '7'"),
        (FIRST_READINGS, b"|SIDE|", b"|KNEE|", "looked for the column(s) SIDE, but found ID, COMMENT, KNEE"),
        (FIRST_READINGS, b"ID|", b"PERSON|", "looked for the column(s) ID, but found PERSON, COMMENT"),
        (FIRST_READINGS, b"|1.8|", b"|", "row 3: 10 cells under a header of 11"),
        (FIRST_READINGS, b"9000003", b"", "row 7: the ID is blank"),
        ("General_ASCII/Enrollees.txt", b"9000002", b"9000001", "row 3: ID 9000001 has an earlier row that differs"),
    ],
)
def test_what_cannot_be_understood_is_named(download, tmp_path, name, old, new, message):
    edit(download / name, old, new)
    assert message in run_import("oai", download, tmp_path / "out").error


def test_an_unknown_layout_says_what_was_looked_for_and_found(download, tmp_path):
    error = run_import("oai", download / "General_ASCII", tmp_path / "out").error
    assert "Looked for the readings kxr_sq_bu00.txt" in error
    assert "found 2 other file(s), such as Enrollees.txt, OUTCOMES99.txt" in error


def test_differing_copies_and_damaged_sas_files_are_refused(download, tmp_path):
    (download / "kxr_sq_bu10.sas7bdat").write_bytes(b"not SAS" * 500)
    assert "cannot be read as a SAS table" in run_import("oai", download, tmp_path / "out").error
    (download / "enrollees.txt").write_text("ID|V00SITE|P02SEX\n")
    assert "different copies of one table" in run_import("oai", download, tmp_path / "out").error


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.text() | st.text(" .:+-_eEPA0123456789²٣\n") | st.just("9" * 400))
def test_any_cell_is_read_or_refused(text):
    for parse in (parse_number, one_of(range(4), fractions=True), parse_id):
        try:
            value = parse(text)
        except UserError:
            assert not is_prosthetic(text) or parse is parse_id
        else:
            assert not math.isinf(float(value))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(-1e6, 1e6).map(lambda number: round(number, 3)), st.sampled_from(["", *"ABCDMPTZ_"]), st.text())
def test_a_label_never_changes_a_cells_meaning(number, letter, label):
    assert parse_number(f"{number}: {label}") == number
    assert math.isnan(parse_number(f".{letter}: {label}"))
    assert is_prosthetic(f".{letter}: {label}") == (letter == "P")
