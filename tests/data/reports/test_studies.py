from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from monai_climat import limits
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.reports.studies import label_studies, read_studies
from monai_climat.errors import UserError

HEADER = "subject,study,image,view,report"
ROWS = [
    "007,s1,a/lat.png,LATERAL,Edema.",
    "007,s1,a\\ap.png,ap,",
    "007,s1,a/pa.png,PA,Edema.",
    "7a,s2,b.png,,Clear.",
    "8,s3,c.png,LL,Clear.",
    "9,s4,,PA,Clear.",
    "9,s5,e.png,PA,",
]


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        (tmp_path / "studies.csv").write_text("\n".join(lines))
        return read_studies(tmp_path / "studies.csv", **options)

    return read


def findings(studies):
    return [[FINDINGS[index] for index in np.flatnonzero(row)] for row in label_studies(studies)]


def test_each_study_gets_its_best_view_and_the_rest_are_accounted_for(read, tmp_path, capsys):
    studies = read(HEADER, *ROWS)
    assert studies.frame[["subject", "study", "image", "report", "row"]].to_numpy().tolist() == [
        ["007", "s1", str(tmp_path / "a" / "pa.png"), "Edema.", 4],
        ["7a", "s2", str(tmp_path / "b.png"), "Clear.", 5],
    ]
    assert studies.dropped["reason"].tolist() == ["no frontal view", "no image", "no report"]
    assert (studies.flow["studies"], studies.flow["studies used"]) == (5, 2)
    assert capsys.readouterr().err.count("left out") == 3


def test_row_order_does_not_matter(read):
    forwards, backwards = (read(HEADER, *rows).frame.drop(columns="row") for rows in (ROWS, ROWS[::-1]))
    pd.testing.assert_frame_equal(forwards, backwards)


def test_several_images_without_a_view_are_pointed_out(read, capsys):
    studies = read("subject,study,image,report", "1,1,1.png,Clear.", "1,1,0.png,Clear.")
    assert Path(studies.frame["image"][0]).name == "0.png"
    assert "no view" in capsys.readouterr().err


def test_inference_needs_only_images():
    studies = read_studies([{"image": "a.png"}, {"Image": "b.png"}], need_reports=False)
    assert studies.frame[["study", "report"]].to_numpy().tolist() == [["a.png", ""], ["b.png", ""]]


def test_the_tables_own_findings_win_by_name(read):
    studies = read(
        "subject,study,image,report,Pleural Effusion,EDEMA",
        "1,1,1.png,Edema. Fracture.,-1.0,0",
        "2,2,2.png,Edema.,no,",
        "3,3,3.png,Edema.,,",
    )
    assert findings(studies) == [["pleural_effusion", "fracture"], ["no_finding"], ["edema"]]


def test_findings_are_read_under_their_other_names_and_other_columns_are_named(read, capsys):
    studies = read(
        "subject,image,report,Effusion,Nodule,Mass,Pulmonary Oedema,Hernia,age",
        "1,1.png,Clear.,1,1,0,0,1,50",
        "2,2.png,Clear.,0,0,1,1,0,60",
    )
    assert findings(studies) == [["lung_lesion", "pleural_effusion"], ["lung_lesion", "edema"]]
    assert "not used: 'hernia', 'age'." in capsys.readouterr().err


def test_of_a_whole_report_the_findings_are_learned_and_the_impression_is_labelled_too(read):
    studies = read("subject,image,report", '1,1.png,"HISTORY: Edema.\nFINDINGS: An opacity.\nIMPRESSION: Pneumonia."')
    assert studies.frame["report"].tolist() == ["An opacity."]
    assert findings(studies) == [["lung_opacity", "pneumonia"]]


def test_in_a_column_of_ticks_a_blank_is_absent(read):
    studies = read("subject,study,image,report,edema", "1,1,1.png,Clear.,yes", "2,2,2.png,Edema.,")
    assert findings(studies) == [["edema"], ["no_finding"]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("2,s1,b.png,PA,Clear.,train,0", "different subject"),
        ("1,s1,b.png,PA,Edema.,train,0", "different report"),
        ("1,s1,b.png,PA,Clear.,train,1", "different edema"),
        ("2,s2,a.png,PA,Clear.,train,0", "another person"),
        ("1,s2,b.png,PA,Clear.,test,0", "two splits"),
        ("2,s2,b.png,sideways,Clear.,train,0", "'sideways'"),
        ("2,s2,b.png,PA,Clear.,train,2", "not a finding's label"),
        (",s2,b.png,PA,Clear.,train,0", "blank"),
        ("2,,b.png,PA,Clear.,train,0", "blank"),
        (f"2,s2,b.png,PA,{'a' * (limits.MAX_REPORT_CHARACTERS + 1)},train,0", "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_contradictions_name_their_row(read, second, message):
    with pytest.raises(UserError, match=f"row 3.*{message}"):
        read(f"{HEADER},split,edema", "1,s1,a.png,PA,Clear.,train,0", second)


@pytest.mark.parametrize(("row", "message"), [(ROWS[4], "no frontal view"), (",s,a.png,PA,Clear.", "blank")])
def test_a_table_with_nothing_usable_is_refused(read, row, message):
    with pytest.raises(UserError, match=message):
        read(HEADER, row)


def test_reports_in_another_language_need_their_own_labels():
    cases = [{"subject": n, "image": f"{n}.png", "report": "No hay derrame pleural."} for n in range(20)]
    with pytest.raises(UserError, match="do not seem to be English"):
        label_studies(read_studies(cases))
    assert findings(read_studies([case | {"edema": 1} for case in cases]))[0] == ["edema"]


LABELS_ONLY = ["subject,image,Effusion,Nodule,Mass,Hernia", "1,1.png,1,0,1,0", "2,2.png,0,0,0,1", "3,3.png,,,,"]


def test_a_table_with_labels_and_no_reports_gives_the_findings_that_it_has(read, capsys):
    studies = read(*LABELS_ONLY)
    assert (studies.has_reports, studies.findings) == (False, ("lung_lesion", "pleural_effusion"))
    assert label_studies(studies).tolist() == [[True, True], [False, False]]
    assert studies.dropped["reason"].tolist() == ["no labels"]
    assert "not used: 'hernia'" in capsys.readouterr().err


def test_findings_names_any_list_in_its_own_order(read):
    studies = read(*LABELS_ONLY, findings=["Hernia", "Nodule", "Pleural Effusion"])
    assert studies.findings == ("hernia", "nodule", "pleural_effusion")
    assert label_studies(studies.select(np.array([1, 0]))).tolist() == [[True, False, False], [False, False, True]]


def test_a_users_own_finding_is_read_from_the_reports(read):
    rows = ["1,1.png,Two hiatal hernias. No effusion.", "2,2.png,No hernia. Pericardial effusion."]
    studies = read("subject,image,report", *rows, findings="hernia, effusion, pericardial effusion")
    assert label_studies(studies).tolist() == [[True, False, False], [False, False, True]]


def test_a_finding_that_nothing_labels_is_refused_or_marked_unknown(read):
    with pytest.raises(UserError, match="no column labels the finding 'edema'"):
        read(*LABELS_ONLY, findings=["hernia", "edema"])
    with pytest.raises(UserError, match="no column labels the finding 'hernai'"):
        read("subject,image,report", "1,1.png,A hernia.", findings=["hernai"])
    studies = read(*LABELS_ONLY, findings=["hernia", "edema"], need_all_findings=False)
    assert studies.known.tolist() == [[True, False]] * 2


@pytest.mark.parametrize(
    ("findings", "message"),
    [(None, "no reports and no labels"), ([], "at least one"), (["Effusion", "pleural_effusion"], "the same finding")],
)
def test_a_table_or_a_list_that_labels_nothing_is_refused(read, findings, message):
    with pytest.raises(UserError, match=message):
        read("subject,image,age", "1,1.png,50", findings=findings)
