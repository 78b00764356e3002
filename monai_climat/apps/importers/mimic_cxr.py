"""MIMIC-CXR-JPG (Johnson et al., 2019), with the reports of MIMIC-CXR."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from monai_climat.apps.importers.study_rows import close_studies, find_file, unknown_layout
from monai_climat.data.archives import read_members
from monai_climat.data.imported import Imported, Ledger
from monai_climat.data.reports.findings import finding_columns
from monai_climat.data.reports.sections import choose_section, read_sections
from monai_climat.data.reports.studies import VIEWS
from monai_climat.data.tables.table import read_table
from monai_climat.errors import UserError

_REPORT_NAME = re.compile(r"(?:^|/)s(\d+)\.txt$")
_VIEW_NAMES = {spelling: view for view, spellings in VIEWS.items() for spelling in spellings}


def import_mimic_cxr(
    source: Path, output_dir: Path, *, images: Path | None = None, reports: Path | None = None, section: str = "auto"
) -> Imported:
    """Join the metadata, the official split, the CheXpert labels and the reports.

    Args:
        source: the download's folder, or its table of metadata.
        output_dir: not used, since the images stay where they are.
        images: the folder that holds the images' `files`, if that is not beside the metadata.
        reports: mimic-cxr-reports.zip, or the folder that holds the reports' `files`, likewise.
        section: "auto", "findings", "impression" or "both".
    """
    path = source if source.is_file() else _table(source, "metadata")
    if path is None:
        raise unknown_layout(source, "mimic-cxr-2.0.0-metadata.csv.gz")
    ledger = Ledger()
    root = path.parent
    metadata = read_table(path, expected=["dicom_id", "subject_id", "study_id", "ViewPosition"])
    unnamed = metadata[["dicom_id", "subject_id", "study_id"]].isna().any(axis=1)
    ledger.drop("images", [f"{path.name}, row {row}" for row in metadata.index[unnamed]], "an id is blank")
    metadata = metadata[~unnamed]
    subject = metadata["subject_id"]
    study = metadata["study_id"]
    folders = "files/p" + subject.str[:2] + "/p" + subject + "/s" + study
    view = metadata["viewposition"].fillna(metadata.get("viewcodesequence_codemeaning", "")).fillna("")
    texts = {
        name: choose_section(*read_sections(content.decode(errors="replace")), section)
        for name, content in _reports(root, reports, folders.unique())
    }
    if not texts:
        raise UserError(
            f"No report (files/pNN/pSUBJECT/sSTUDY.txt) was found in {reports or root}. MIMIC-CXR-JPG has none: "
            "download mimic-cxr-reports.zip from MIMIC-CXR, and give it as --reports."
        )
    rows = pd.DataFrame(
        {
            "subject": subject,
            "study": study,
            "image": f"{(images or root).resolve()}/" + folders + "/" + metadata["dicom_id"] + ".jpg",
            "view": view.map(lambda name: _VIEW_NAMES.get(name.lower(), "other") if name else ""),
            "report": study.map(texts).astype(object),
        }
    )
    listed = set(study)
    if table := _table(root, "split"):
        splits = read_table(table, expected=["study_id", "split"]).drop_duplicates("study_id").set_index("study_id")
        rows.insert(4, "split", study.map(splits["split"].replace({"validate": "val"})))
        ledger.drop("images", metadata["dicom_id"][rows["split"].isna()], f"not in {table.name}")
        rows = rows.dropna(subset="split")
    if table := _table(root, "chexpert"):
        labels = read_table(table, expected=["study_id"]).drop_duplicates("study_id").set_index("study_id")
        for finding, column in finding_columns(labels.columns).items():
            rows[finding] = rows["study"].map(labels[column].fillna("0").str.removesuffix(".0"))
    without_images = [name for name in texts if name not in listed]
    return close_studies(ledger, rows, [*rows["study"], *without_images], section=section)


def _table(folder: Path, kind: str) -> Path | None:
    return find_file(folder, f"mimic-cxr-*-{kind}.csv.gz", f"mimic-cxr-*-{kind}.csv")


def _reports(root: Path, place: Path | None, folders: list[str]) -> Iterator[tuple[str, bytes]]:
    """Each report's study and content, from the archive or from the files beside the studies' folders."""
    place = place or next(root.glob("mimic-cxr-reports.zip"), root)
    if place.is_file():
        members = read_members(place, keep=lambda name: bool(_REPORT_NAME.search(name)))
    else:
        files = (place / f"{folder}.txt" for folder in folders)
        members = ((file.name, file.read_bytes()) for file in files if file.is_file())
    return ((Path(name).stem.removeprefix("s"), content) for name, content in members)
