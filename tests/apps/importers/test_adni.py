import pandas as pd
import pytest

from monai_climat.apps.importers.adni import import_adni
from monai_climat.data.cohort.visits import read_cohort
from monai_climat.data.images.volume import read_volume
from tests.apps.importers import made_up_adni
from tests.apps.importers.made_up_adni import ANN, BOB, MEASURES, merged_rows, write
from tests.apps.importers.running import reasons, run_import, values

PERSON = "site ptgender ptmarry ptraccat ptethcat pteducat apoe4"


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adni")
    return run_import("adni", write(folder / "ADNIMERGE.csv", merged_rows()), folder / "out")


@pytest.fixture(scope="module")
def separate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adni")
    return run_import("adni", made_up_adni.write_separate(folder / "download"), folder / "out")


def test_time_and_age_advance_with_the_visit_and_improvers_are_kept(merged):
    assert values(merged, "time age diagnosis", subject=ANN) == [
        "0,70.5,CN",
        "0.4983,71,",  # 182 days
        "0.9993,71.5,MCI",
        "8,78.5,MCI",  # a stray y1, placed by its date
        "9.9986,80.5,AD",
    ]
    assert values(merged, "time age diagnosis", subject=BOB) == ["0,80,MCI", "0.9993,81,CN", "2,82,CN"]
    assert len(read_cohort(merged.folder / "visits.csv")) == 8


def test_every_variable_arrives_under_its_own_name_and_no_baseline_column_does(merged):
    assert [float(merged.rows[0][name.lower()]) for name in MEASURES] == list(range(101, 130))
    others = {"subject", "time", "image", "diagnosis", "age", "abeta", "tau", "ptau", *PERSON.split()}
    assert set(merged.rows[0]) == others | {name.lower() for name in MEASURES}


def test_zero_and_text_are_values_but_unknown_and_a_space_are_not(merged):
    assert values(merged, PERSON, time="0.0") == [
        "2,Female,Married,White,Not Hisp/Latino,16,0",
        "11,Male,,More than one,,12,2",
    ]
    assert values(merged, "mmse cdrsb ravlt_forgetting ravlt_learning", time="0.4983") == [",0,-1,-4"]


def test_a_censored_value_is_its_limit(merged):
    assert values(merged, "abeta tau ptau", subject=ANN) == ["1700,80,8", ",,", ",,", ",,", "200,1300,120"]


def test_stray_rows_only_fill_blanks(merged):
    assert values(merged, "mmse faq", subject=BOB) == ["25,7", "29,", ","]


def test_tadpole_gives_the_same_table(merged, tmp_path):
    assert run_import("adni", made_up_adni.write_tadpole(tmp_path), tmp_path / "out").rows == merged.rows


def test_the_newest_copy_gives_the_same_table_from_r_and_in_any_order(merged, tmp_path):
    rows = pd.DataFrame(merged_rows()[::-1], dtype=object).rename(columns=lambda name: name.replace("_", "."))
    write(tmp_path / "ADNIMERGE_02Jan2024.csv", rows.replace("", "NA"))
    write(tmp_path / "ADNIMERGE_30Dec2023.csv", rows[:2])
    write(tmp_path / "ADNIMERGE_DICT.csv", [{"FLDNAME": "RID"}])
    result = run_import("adni", tmp_path, tmp_path / "out")
    assert result.rows == merged.rows
    assert "another copy" in reasons(result, "30Dec2023")


def test_an_old_version_without_fluids_says_so(tmp_path):
    rows = pd.DataFrame(merged_rows()).drop(columns=["ABETA", "TAU", "PTAU"])
    result = run_import("adni", write(tmp_path / "ADNIMERGE.csv", rows), tmp_path / "out")
    assert set(values(result, "abeta")) == {""}
    assert reasons(result, "ABETA") == "not in the table, so left blank"


def test_separate_tables_fold_screening_into_baseline(separate):
    assert values(separate, "subject time diagnosis cdrsb mmse") == [
        f"{ANN},0,CN,0,29",
        f"{ANN},1.0021,AD,,22",
        f"{ANN},2,,,",
        f"{BOB},0,MCI,,",
    ]
    assert values(separate, "age") == ["70.46", "71.46", "72.46", "80.41"]  # from mid-July 1949 and mid-1939
    assert values(separate, PERSON)[1::2] == [
        "2,Female,Married,White,Not Hisp/Latino,16,0",
        "11,Male,,More than one,,,2",
    ]


def test_separate_tables_give_adnimerges_variables(separate):
    assert values(separate, "adas11 moca faq abeta tau ptau")[0] == "6.33,27,3,900.5,200,8"
    ravlt = "ravlt_immediate ravlt_learning ravlt_forgetting ravlt_perc_forgetting"
    assert values(separate, ravlt)[:2] == ["30,4,-1,-12.5", ",-4,0,"]
    ecog = "ecogptmem ecogptlang ecogptvisspat ecogptdivatt ecogpttotal ecogsptotal"
    assert values(separate, ecog)[0] == "1.25,1,1,,1.05556,1.5"  # the total is 38 / 36
    mri = "hippocampus entorhinal fusiform midtemp icv"
    assert values(separate, mri)[:3] == ["3,12,48,192,256", ",12,48,192,256", ",,,,"]


def test_separate_rows_that_are_left_out_are_listed(separate):
    assert reasons(separate, "099_S_9003") == "this person is not in DXSUM"
    assert reasons(separate, f"{BOB} uns1").startswith("VISCODE2 is 'uns1'")
    assert reasons(separate, f"{ANN} m24") == "OVERALLQC is Fail"


def test_separate_tables_add_the_visits_that_adnimerge_lacks(merged, tmp_path):
    write(tmp_path / "ADNIMERGE.csv", merged_rows())
    row = {"PTID": ANN, "VISCODE2": "m144", "EXAMDATE": "2022-01-31", "DIAGNOSIS": 3}
    write(tmp_path / "DXSUM_05Mar2025.csv", [row, row | {"VISCODE2": "bl"}])
    result = run_import("adni", tmp_path, tmp_path / "out")
    assert [row for row in result.rows if row["time"] != "12.0"] == merged.rows
    assert values(result, "age diagnosis ptgender", time="12.0") == ["82.5,AD,Female"]
    assert reasons(result, "PTDEMOG") == "not found, so their variables are blank"


def test_each_visit_gets_its_best_fdg_scan_by_date(tmp_path):
    write(tmp_path / "tables/ADNIMERGE.csv", merged_rows())
    result = run_import(
        "adni", tmp_path / "tables", tmp_path / "out", "--images", made_up_adni.write_scans(tmp_path / "pet")
    )
    images = values(result, "image")
    names = ["I1", "", "S5/scan.hdr", "", "", "I9/scan.nii", "moved_I11.nii.gz", ""]
    assert [image.rpartition("_00.0/")[2].rpartition("pet/")[2] for image in images] == names
    assert {read_volume(image)[0].shape for image in images if image} == {(6, 5, 4)}
    expected = {
        "/I2/": "this visit has a scan of a preferred level",
        "/I3/": "not an averaged FDG scan: AV45_",
        "/I4/": "not an averaged FDG scan: AV1451_",
        "/I6/": "no visit within 90 days",
        "/I7/": "this person has no visit",
        "/I8/": "unreadable",
        "/I10/": "not an averaged FDG scan: Co-registered_Dynamic",
        "I12 ": "in the collection table, but no file",
        "nameless.nii": "neither its folders nor a collection table",
    }
    assert {item: reasons(result, item)[: len(start)] for item, start in expected.items()} == expected

    flow = import_adni(tmp_path, tmp_path / "out", max_days=30).flow
    assert flow["visits kept with a scan"] == 3
    assert flow["scans found"] == 12 == 3 + sum(n for label, n in flow.items() if label.startswith("scans dropped"))


@pytest.mark.parametrize(
    ("change", "diagnoses", "reason"),
    [
        ({"DX": "MCI"}, ["MCI", "", "CN"], "rows for one visit disagree"),
        ({"VISCODE": "m36", "EXAMDATE": "2015-03-01", "DX": "FTD"}, ["MCI", "CN", "CN", ""], "'FTD' is not CN"),
        ({"VISCODE": "m36", "EXAMDATE": "2005-03-01"}, ["MCI", "CN", "CN"], "dated before the baseline visit"),
        ({"VISCODE": "nv", "EXAMDATE": ""}, ["MCI", "CN", "CN"], "no date, and no visit code"),
        ({"VISCODE": "m18"}, ["MCI", "CN", "CN"], "a second row for one visit"),
        ({"PTID": ""}, ["MCI", "CN", "CN"], "the PTID is blank"),
    ],
)
def test_a_doubtful_row_is_listed_and_never_guessed(tmp_path, change, diagnoses, reason):
    rows = merged_rows()
    result = run_import("adni", write(tmp_path / "ADNIMERGE.csv", [*rows, rows[7] | change]), tmp_path / "out")
    assert values(result, "diagnosis", subject=BOB) == diagnoses
    assert reason in reasons(result, "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(MMSE="good"), "row 2, column MMSE: 'good': this is not a number"),
        (lambda rows: rows.assign(PTID="17"), "row 2, column PTID: looked for an id like 002_S_0295, but found '17'"),
        (lambda rows: rows.assign(EXAMDATE="03/04/2020"), "the dates are ambiguous"),
        (lambda rows: rows.drop(columns="DX"), "has no column 'dx'. Its header seems to be: 'rid, ptid"),
        (lambda rows: rows[:0], "Nothing in"),
    ],
)
def test_what_cannot_be_understood_is_named(tmp_path, change, message):
    path = write(tmp_path / "ADNIMERGE.csv", change(pd.DataFrame(merged_rows())))
    assert message in run_import("adni", path, tmp_path / "out").error


def test_an_unknown_layout_says_what_was_looked_for_and_found(tmp_path):
    error = run_import("adni", write(tmp_path / "export.csv", merged_rows()).parent, tmp_path / "out").error
    assert "Looked for ADNIMERGE.csv, TADPOLE_D1_D2.csv or All_Subjects_DXSUM" in error
    assert "found 1 other file(s), such as export.csv" in error


def test_tables_with_only_rid_or_viscode_are_joined_and_one_without_keys_is_left_out(separate, tmp_path):
    folder = made_up_adni.write_separate(tmp_path / "download")

    def change(name, edit):
        (path,) = folder.glob(f"*_{name}_*")
        edit(pd.read_csv(path, dtype=str)).to_csv(path, index=False)

    for name in ("MMSE", "PTDEMOG", "APOERES"):
        change(name, lambda table: table.assign(RID=table["PTID"].str[-4:]).drop(columns="PTID"))
    change("ADAS", lambda table: table.drop(columns="VISCODE").rename(columns={"VISCODE2": "VISCODE"}))
    change("FAQ", lambda table: table.drop(columns="PTID"))
    change("MOCA", lambda table: table.drop(columns=["VISCODE", "VISCODE2"]))
    result = run_import("adni", folder, tmp_path / "out")
    assert result.rows == [row | {"faq": "", "moca": ""} for row in separate.rows]
    assert "cannot be joined" in reasons(result, "FAQ") and "no column 'viscode2'" in reasons(result, "MOCA")


@pytest.mark.parametrize("name", ["DXSUM_PDXCONV_ADNIALL", "DXSUM_PDXCONV_12Oct2023", "All_DXSUM_PDXCONV_ADNIALL"])
def test_the_older_diagnosis_table_has_a_column_for_each_phase(tmp_path, name):
    cells = [{"DXCURREN": 1}, {"DXCURREN": -4, "DXCHANGE": 4}, {"DXCHANGE": 5}, {"DXCHANGE": 9}, {"DIAGNOSIS": 2}]
    rows = [{"PTID": ANN, "VISCODE2": f"m{12 * year}"} | cell for year, cell in enumerate(cells)]
    result = run_import("adni", write(tmp_path / f"{name}.csv", rows), tmp_path / "out")
    assert values(result, "diagnosis") == ["CN", "MCI", "AD", "CN", "MCI"]
