import highdicom as hd
import pandas as pd
import pydicom
import pytest

import monai_climat
from monai_climat.cli import main
from tests.export.sources import write_dicom
from tests.platform.trained import table_of, trained

PATIENT = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "PatientID": "007"}


def export(name, folder, table=None, format="dicom_sr"):
    options = []
    if table is not None:
        table.to_csv(folder / "table.csv", index=False)
        options = ["--cohort", str(folder / "table.csv")]
    with pytest.raises(SystemExit) as stop:
        main(["export", format, str(trained(name)), "--output_dir", str(folder / "out"), *options])
    return stop.value.code


def rows_with_images(name):
    table = pd.read_csv(table_of(name), dtype=str).dropna()
    return table.assign(image=[str(table_of(name).parent / image) for image in table["image"]])


def named(item, meaning):
    return [part for part in item.ContentSequence if part.name.meaning == meaning]


def outcomes(item):
    return {
        part.ContentSequence[0].value: number.value
        for part in named(item, "Outcome")
        for number in named(part, "Probability")
    }


def read_back(path, source):
    plain = pydicom.dcmread(path)
    assert plain.SOPClassUID == pydicom.uid.ComprehensiveSRStorage
    assert (plain.VerificationFlag, plain.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert (plain.StudyInstanceUID, plain.PatientID, plain.PatientName) == (
        source.StudyInstanceUID,
        "007",
        "Müller^Zoë",
    )
    assert plain.SeriesInstanceUID != source.SeriesInstanceUID
    report = hd.sr.srread(path)
    assert [evidence[2] for evidence in report.get_evidence()] == [source.SOPInstanceUID]
    assert "not a medical device" in named(report.content[0], "Comment")[0].value
    return report.content[0]


def test_a_forecast_reads_back_and_an_earlier_visit_needs_no_dicom(tmp_path, capsys):
    visits = next(track for _, track in rows_with_images("knee_oa").groupby(["subject", "side"]) if len(track) > 1)[:2]
    source = write_dicom(visits["image"].iloc[1], tmp_path / "knee.dcm", **PATIENT)
    assert export("knee_oa", tmp_path, visits.assign(image=[visits["image"].iloc[0], "knee.dcm"])) == 0
    index = pd.read_csv(tmp_path / "out/structured_reports.csv")
    assert "no DICOM source" in index["reason"][0]
    assert "1 row(s) have no DICOM source" in capsys.readouterr().err

    content = read_back(tmp_path / "out" / index["file"][1], source)
    expected = monai_climat.load(trained("knee_oa")).predict(tmp_path / "table.csv")
    expected = expected[(expected["time"] == index["time"][1]) & (expected["grade_known"] | (expected["horizon"] == 0))]
    for forecast, row in zip(named(content, "Forecast"), expected.to_dict("records"), strict=True):
        assert named(forecast, "Horizon")[0].value == row["horizon"]
        assert outcomes(forecast) == pytest.approx({grade: row[f"p_{grade}"] for grade in ("0-1", "2", "3", "4")})
    assert named(content, "Laterality")[0].value.meaning[0] == visits["side"].iloc[0]
    assert "already holds" in export("knee_oa", tmp_path, visits)


def test_a_draft_of_a_converted_image_is_tied_to_the_named_dicom(tmp_path):
    study = rows_with_images("chest_report")[:1]
    source = write_dicom(study["image"].iloc[0], tmp_path / "chest.dcm", **PATIENT)
    assert export("chest_report", tmp_path, study.assign(dicom="chest.dcm")) == 0
    content = read_back(tmp_path / "out/row-2.dcm", source)
    draft = monai_climat.load(trained("chest_report")).explain({"image": study["image"].iloc[0]})
    assert named(content, "Findings")[0].ContentSequence[0].value == draft.report
    assert outcomes(content) == pytest.approx(
        {name.replace("_", " "): p for name, p in draft.probabilities.items() if p is not None}
    )


def test_mistakes_are_named(tmp_path):
    assert "needs --cohort" in export("knee_oa", tmp_path)
    assert "Choose from: dicom_sr, onnx" in export("knee_oa", tmp_path, format="pdf")
    assert "Only forecasting bundles" in export("chest_report", tmp_path, format="onnx")
    assert "no DICOM source" in export("knee_oa", tmp_path, rows_with_images("knee_oa")[:1])
    assert not list(tmp_path.glob("out/[!.]*"))
