"""A bundle's answers for a table, as DICOM Structured Reports that belong to their source studies."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import highdicom as hd
import pandas as pd

from monai_climat import __version__
from monai_climat.data.cohort.visits import VISIT, read_cohort
from monai_climat.data.images.files import file_kind, open_dicom, reading, series_files
from monai_climat.data.reports.studies import read_studies
from monai_climat.data.tables.table import read_table, resolve_paths, write_table
from monai_climat.errors import UserError
from monai_climat.export import report_content
from monai_climat.files import atomic

INDEX = "structured_reports.csv"
IDENTIFYING = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
SERIES_NUMBER = 900
NO_SOURCE = "no DICOM source; name it in the column 'image' or, for a converted image, in a column 'dicom'"

Case = tuple[dict[str, Any], str, list[Any]]  # what names it in the index, its source, and its content items


def export_structured_reports(predictor: Any, output_dir: Path, *, cohort: Path) -> list[Path]:
    """Write an unverified Comprehensive SR for each visit or study of `cohort`, and an index of them.

    A row without a DICOM source still serves as an earlier visit, and is listed in the index without a file.
    """
    if (output_dir / INDEX).exists():
        raise UserError(f"{output_dir} already holds structured reports. Use a new --output_dir.")
    cases = _forecasts(predictor, cohort) if predictor.kind == "forecast" else _reports(predictor, cohort)
    made_up = predictor.task.made_up if predictor.kind == "forecast" else predictor.made_up
    index, files = [], []
    for names, source, items in cases:
        # Files are named by row number, since an id need not be a safe file name.
        name = f"row-{names['row']}{names.get('side', '')}.dcm"
        if evidence := _evidence(source):
            content = report_content.document(items, evidence, model=predictor.digest[:12], made_up=made_up)
            with reading(Path(source)):
                report = _report(content, evidence)
            with atomic(output_dir / name, durable=False) as partial:
                report.save_as(partial)
            files.append(output_dir / name)
        index.append(names | ({"file": name, "reason": ""} if evidence else {"file": "", "reason": NO_SOURCE}))
    if not files:
        raise UserError(f"A structured report belongs to a DICOM study, and every row of {cohort} has {NO_SOURCE}.")
    write_table(pd.DataFrame(index), output_dir / INDEX)
    if len(files) < len(index):
        print(f"Warning: {len(index) - len(files):,} row(s) have no DICOM source; see {INDEX}.", file=sys.stderr)
    return [output_dir / INDEX, *files]


def _forecasts(predictor: Any, table: Path) -> Iterator[Case]:
    visits = read_cohort(table).visits
    if "dicom" in visits:
        given = resolve_paths(visits["dicom"], table.parent)
        visits = visits.assign(image=given.where(given != "", visits["image"]))
    sources = visits.set_index(VISIT)[["row", "image"]].to_dict("index")
    for (subject, side, time), rows in predictor.predict(table).groupby(VISIT, sort=False):
        source = sources.get((subject, side, time)) or sources[subject, "", time]  # one film of both knees
        names = {"row": source["row"], "subject": subject, "side": side, "time": time}
        yield names, source["image"], report_content.forecast_items(rows, predictor.schema.classes)


def _reports(predictor: Any, table: Path) -> Iterator[Case]:
    studies = read_studies(table, need_reports=False).frame.set_index("study")
    cells = read_table(table, expected=["image"])
    given = resolve_paths(cells["dicom"], table.parent) if "dicom" in cells else {}
    for draft in predictor.predict(table).to_dict("records"):
        row, image = studies.loc[draft["study"], ["row", "image"]]
        yield {"row": row, "study": draft["study"]}, given.get(row) or image, report_content.draft_items(draft)


def _evidence(source: str) -> list[Any]:
    """The headers of a DICOM file or series; none for any other image."""
    path = Path(source)
    with reading(path):
        if not source or file_kind(path) not in ("dicom", "folder"):
            return []
        headers = [open_dicom(file, pixels=False) for file in (series_files(path) if path.is_dir() else [path])]
    for header in headers:
        if absent := [keyword for keyword in IDENTIFYING if not header.get(keyword)]:
            raise UserError(f"{path}: has no {absent[0]} to tie a report to. Use the archive's original file.")
        for keyword in MAY_BE_EMPTY:
            header.setdefault(keyword, "")
    headers[0].decode()  # the report is in UTF-8, whatever the source's character set
    return headers


def _report(content: Any, evidence: list[Any]) -> Any:
    return hd.sr.ComprehensiveSR(
        evidence=evidence,
        content=content,
        series_instance_uid=hd.UID(),
        series_number=SERIES_NUMBER,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="monai-climat",
        software_versions=__version__,
        series_description="Unverified model output, research only",
        specific_character_set="ISO_IR 192",
        is_complete=True,
        is_final=False,
        is_verified=False,
    )
