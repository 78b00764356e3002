"""Drafts and corrections as structured reports, with no trained model."""

from types import SimpleNamespace

import highdicom as hd
import numpy as np
import pytest
from PIL import Image

from monai_climat.calibration.findings import FindingCalibration, FindingRule
from monai_climat.data.reports.drafts import check_draft
from monai_climat.errors import UserError
from monai_climat.export.structured_reports import export_structured_reports, write_correction
from tests.export.sources import write_dicom


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(np.arange(40 * 80, dtype=np.uint8).reshape(40, 80)).save(tmp_path / "chest.png")
    return tmp_path / "chest.png"


def items(container, meaning):
    return [item for item in container.ContentSequence if item.name.meaning == meaning]


def exported(folder, table):
    """The report of a made-up draft whose effusion lies in the bottom quarter, on the image's right."""
    heat = np.zeros((64, 64))
    heat[48:, 32:] = 1
    rules = FindingRule("effusion", place_shares={"left": 0.7}), FindingRule("hernia", assessed=False)
    draft = check_draft("", [0.9, np.nan], FindingCalibration(rules), [heat, heat])
    predictor = SimpleNamespace(kind="report", digest="0" * 64, made_up=True, drafts=lambda table: {"s": draft})
    (folder / "table.csv").write_text(table)
    _, path = export_structured_reports(predictor, folder / "out", cohort=folder / "table.csv")
    return hd.sr.srread(path)


@pytest.mark.parametrize(("orientation", "columns"), [(["L", "F"], {40, 80}), (["R", "H"], {0, 40})])
def test_a_sentence_has_its_code_probability_and_outline_in_stored_pixels(tmp_path, picture, orientation, columns):
    write_dicom(picture, tmp_path / "chest.dcm", PatientOrientation=orientation)
    report = exported(tmp_path, "study,image\ns,chest.dcm")
    assert [scheme.CodingSchemeDesignator for scheme in report.CodingSchemeIdentificationSequence] == ["99CLIMAT"]
    effusion, hernia = items(report.content[0], "Outcome")
    assert items(effusion, "Sentence")[0].value == "Left pleural effusion."
    assert items(effusion, "Finding")[0].value.value == "60046008"
    (probability,) = items(effusion, "Probability")
    assert (probability.name.value, probability.value) == ("122157", pytest.approx(0.9))
    outline = items(effusion, "Image Region")[0].value
    assert set(outline[:, 0]) == columns
    assert set(outline[:, 1]) == ({30, 40} if orientation[1] == "F" else {0, 10})
    assert items(hernia, "Presence of property")[0].value.meaning == "Not Evaluated"
    assert not items(hernia, "Probability")


def test_the_region_of_a_converted_image_is_given_in_fractions(tmp_path, picture):
    write_dicom(picture, tmp_path / "chest.dcm")
    effusion, _ = items(exported(tmp_path, "study,image,dicom\ns,chest.png,chest.dcm").content[0], "Outcome")
    assert [item.value for item in items(effusion, "Region")[0].ContentSequence] == [0.5, 0.75, 0.5, 0.25]


def test_a_correction_holds_the_readers_words_and_grades(tmp_path, picture):
    source = write_dicom(picture, tmp_path / "chest.dcm")
    entry = {"reader": "Zoë\\Ng", "time": "2024-05-01T09:30:00+00:00", "report": "Œdème.\nNo effusion."}
    write_correction(tmp_path / "sr.dcm", tmp_path / "chest.dcm", **entry, grades={"kl": "3"}, side="R")
    report = hd.sr.srread(tmp_path / "sr.dcm")
    content = report.content[0]
    assert (report.StudyInstanceUID, report.ObservationDateTime) == (source.StudyInstanceUID, "20240501093000+0000")
    assert items(content, "Person Observer Name")[0].value.family_name == "Zoë Ng"
    assert items(content, "Findings")[0].ContentSequence[0].value == entry["report"]
    assert [item.value for item in items(content, "Reading")[0].ContentSequence] == ["kl", "3"]
    assert items(content, "Laterality")[0].value.meaning == "Right"
    with pytest.raises(UserError, match="chest.png is not DICOM"):
        write_correction(tmp_path / "other.dcm", picture, **entry)
