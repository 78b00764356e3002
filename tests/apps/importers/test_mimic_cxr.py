import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from monai_climat.apps.importers.mimic_cxr import import_mimic_cxr
from monai_climat.data.reports.findings import FINDINGS
from monai_climat.data.reports.studies import label_studies, read_studies
from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError

# Made up: image, subject, study, view, split.
IMAGES = [
    ("a", "10000001", "51", "LATERAL", "train"),
    ("b", "10000001", "51", "PA", "train"),
    ("c", "11000002", "52", "", "validate"),
    ("d", "12000003", "53", "LL", "test"),
    ("gone", "12000003", "54", "AP", "test"),
    ("e", "12000003", "55", "AP", "test"),
]
REPORTS = {
    "51": " FINAL REPORT\n HISTORY:  ___ with a mass.\n \n FINDINGS:  Possible\n edema.\n \n IMPRESSION:  Fine.",
    "52": " FINAL REPORT\n COMPARISON:  ___.\n \n CONCLUSION:  Clear.",
    "53": " FINAL REPORT\n FINDINGS AND IMPRESSION:  Clear.",
    "54": " FINAL REPORT\n FINDINGS:  Clear.",
}


@pytest.fixture
def download(tmp_path):
    root = tmp_path / "mimic-cxr-jpg" / "2.1.0"
    for image, subject, study, _, _ in IMAGES:
        folder = Path("files", f"p{subject[:2]}", f"p{subject}", f"s{study}")
        for base in (root, tmp_path / "texts"):
            (base / folder).mkdir(parents=True, exist_ok=True)
        if image != "gone":
            (root / folder / f"{image}.jpg").touch()
        if study in REPORTS:
            (tmp_path / "texts" / f"{folder}.txt").write_text(REPORTS[study])
    names = sorted(finding.replace("_", " ").title() for finding in FINDINGS)
    labels = {"51": {"Edema": "-1.0", "Atelectasis": "1.0", "Fracture": "0.0"}, "53": {"No Finding": "1.0"}}
    tables = {
        "metadata": [("dicom_id", "subject_id", "study_id", "ViewPosition"), *(row[:4] for row in IMAGES)],
        "split": [("dicom_id", "subject_id", "study_id", "split"), *((*row[:3], row[4]) for row in IMAGES)],
        "chexpert": [("study_id", *names), *((s, *(own.get(name, "") for name in names)) for s, own in labels.items())],
    }
    for kind, rows in tables.items():
        (root / f"mimic-cxr-2.0.0-{kind}.csv.gz").write_bytes(gzip.compress("\n".join(map(",".join, rows)).encode()))
    return root


@pytest.mark.parametrize("place", ["beside the images", "zip", "folder"])
def test_from_the_download_to_labelled_studies(download, tmp_path, place):
    if place == "zip":
        shutil.make_archive(download / "mimic-cxr-reports", "zip", tmp_path / "texts")
    elif place != "folder":
        shutil.copytree(tmp_path / "texts", download, dirs_exist_ok=True)
    imported = import_mimic_cxr(tmp_path, tmp_path, reports=tmp_path / "texts" if place == "folder" else None)
    assert imported.table["view"].tolist() == ["lateral", "PA", "", "lateral"]
    assert imported.dropped["reason"].tolist() == ["no report", "the file is missing", "no image file"]
    assert (imported.flow["studies found"], imported.flow["studies kept"]) == (5, 3)

    write_table(imported.table, tmp_path / "studies.csv")
    studies = read_studies(tmp_path / "studies.csv")
    assert studies.frame[["split", "report"]].to_numpy().tolist() == [["train", "Possible edema."], ["val", "Clear."]]
    assert studies.frame["image"][0] == str(download / "files/p10/p10000001/s51/b.jpg")
    named = [[FINDINGS[index] for index in np.flatnonzero(row)] for row in label_studies(studies)]
    assert named == [["edema", "atelectasis"], ["no_finding"]]


def test_missing_parts_are_named(download, tmp_path):
    with pytest.raises(UserError, match="mimic-cxr-reports.zip"):
        import_mimic_cxr(download, tmp_path)
    with pytest.raises(UserError, match="metadata.csv.gz, and found files"):
        import_mimic_cxr(tmp_path / "texts", tmp_path)
