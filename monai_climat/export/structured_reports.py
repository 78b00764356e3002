"""A bundle's answers, and readers' corrections, as DICOM Structured Reports that belong to their source studies."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

import highdicom as hd
import numpy as np
import pandas as pd
from pydicom import Dataset

from monai_climat import __version__
from monai_climat.data.cohort.schema import Schema
from monai_climat.data.cohort.visits import VISIT, read_cohort
from monai_climat.data.images.files import file_kind, open_dicom, reading, series_files
from monai_climat.data.images.radiograph import Radiograph, read_radiograph
from monai_climat.data.reports.drafts import CheckedDraft
from monai_climat.data.reports.regions import Box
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


class Predictor(Protocol):
    """What the export uses of a loaded bundle. A forecaster has `schema`, and a reporter has `drafts`."""

    kind: str
    digest: str
    made_up: bool
    schema: Schema

    def predict(self, source: Path) -> pd.DataFrame: ...

    def drafts(self, source: Path) -> Mapping[str, CheckedDraft]: ...


@dataclass
class _Case:
    """A visit or a study: what names it in the index, the headers of its DICOM source, and the model's answer."""

    names: dict[str, str | float]
    evidence: list[Dataset]
    items: list[hd.sr.ContentItem]


def export_structured_reports(predictor: Predictor, output_dir: Path, *, cohort: Path) -> list[Path]:
    """Write an unverified Comprehensive SR for each visit or study of a table, and an index of them.

    A row without a DICOM source still serves as an earlier visit, and is listed in the index without a file.

    Args:
        predictor: what `monai_climat.load` returns.
        output_dir: where the files go. The result lists them.
        cohort: a table, as inference takes it.
    """
    index = []
    files = []
    for case in _forecasts(predictor, cohort) if predictor.kind == "forecast" else _drafts(predictor, cohort):
        if not case.evidence:
            index.append(case.names | {"file": "", "reason": NO_SOURCE})
            continue
        # Files are named by row number, since an id need not be a safe file name.
        path = output_dir / f"row-{case.names['row']}{case.names.get('side', '')}.dcm"
        model = predictor.digest[:12]
        content = report_content.model_document(case.items, case.evidence, model=model, made_up=predictor.made_up)
        _write(path, content, case.evidence, "Unverified model output, research only")
        files.append(path)
        index.append(case.names | {"file": path.name, "reason": ""})
    if not files:
        raise UserError(f"A structured report belongs to a DICOM study, and every row of {cohort} has {NO_SOURCE}.")
    write_table(pd.DataFrame(index), output_dir / INDEX)
    if len(files) < len(index):
        print(f"Warning: {len(index) - len(files):,} row(s) have no DICOM source; see {INDEX}.", file=sys.stderr)
    return [output_dir / INDEX, *files]


def write_correction(
    path: str | Path,
    source_dicom: str | Path,
    *,
    reader: str,
    time: datetime | str,
    report: str | None = None,
    grades: Mapping[str, str] | None = None,
    side: str = "",
) -> None:
    """Write what a reader entered as a structured report, with that person as its observer and no model output.

    Args:
        path: the file to write.
        source_dicom: the DICOM file, or the folder of the series, that was read.
        reader: the person's name.
        time: when the entry was made, as a datetime or in ISO 8601.
        report: the report's text.
        grades: by target, the grade that was given.
        side: "L" or "R", for the grades of one knee or eye.

    Example:
        >>> write_correction("sr.dcm", "a.dcm", reader="Ada", time="2024-05-01", grades={"kl": "2"})  # doctest: +SKIP
    """
    if not report and not grades:
        raise UserError("A correction needs a report or a grade.")
    evidence = _evidence(str(source_dicom))
    if not evidence:
        raise UserError(f"{Path(source_dicom).name} is not DICOM, so there is no study for a report to belong to.")
    items = report_content.correction_items(report, grades or {}, side)
    content = report_content.reader_document(items, evidence, reader=reader)
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    content.ObservationDateTime = moment.strftime("%Y%m%d%H%M%S%z")
    _write(Path(path), content, evidence, "Reader's correction, research only")


def _forecasts(predictor: Predictor, table: Path) -> Iterator[_Case]:
    visits = read_cohort(table).visits
    if "dicom" in visits:
        given = resolve_paths(visits["dicom"], table.parent)
        visits = visits.assign(image=given.where(given != "", visits["image"]))
    sources = visits.set_index(VISIT)[["row", "image"]].to_dict("index")
    for (subject, side, time), rows in predictor.predict(table).groupby(VISIT, sort=False):
        source = sources.get((subject, side, time)) or sources[subject, "", time]  # one film of both knees
        names = {"row": source["row"], "subject": subject, "side": side, "time": time}
        yield _Case(names, _evidence(source["image"]), report_content.forecast_items(rows, predictor.schema.classes))


def _drafts(predictor: Predictor, table: Path) -> Iterator[_Case]:
    studies = read_studies(table, need_reports=False).frame.set_index("study")
    cells = read_table(table, expected=["image"])
    originals = resolve_paths(cells["dicom"], table.parent) if "dicom" in cells else {}
    for study, draft in predictor.drafts(table).items():
        row, image = studies.loc[study, ["row", "image"]]
        source = originals.get(row) or image
        evidence = _evidence(source)
        boxes = {entry.finding: entry.box for entry in draft.sentences if entry.box}
        if boxes and evidence and source == image:
            radiograph = read_radiograph(image)
            corners = {finding: _stored_corners(box, radiograph) for finding, box in boxes.items()}
            regions = {finding: report_content.outline_item(points, evidence[0]) for finding, points in corners.items()}
        else:
            regions = {finding: report_content.fractions_item(box) for finding, box in boxes.items()}
        yield _Case({"row": row, "study": study}, evidence, report_content.draft_items(draft, regions))


def _stored_corners(box: Box, radiograph: Radiograph) -> np.ndarray:
    """The corners of a box on the upright image as (column, row) in the file, which may store the image turned."""
    x, y, width, height = box
    fractions = np.array([(y, x), (y, x + width), (y + height, x + width), (y + height, x)])
    # `to_stored` counts from the first pixel's centre, and DICOM from its outer corner.
    upright = fractions * radiograph.pixels.shape[1:] - 0.5
    stored = upright @ radiograph.to_stored[:2, :2].T + radiograph.to_stored[:2, 2] + 0.5
    return stored[:, ::-1]


def _evidence(source: str) -> list[Dataset]:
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
    headers[0].decode()  # The report is in UTF-8, whatever the source's character set.
    return headers


def _write(path: Path, content: hd.sr.ContainerContentItem, evidence: list[Dataset], description: str) -> None:
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(
        report_content.SCHEME, name="monai-climat's private codes", responsible_organization="monai-climat"
    )
    with reading(Path(str(getattr(evidence[0], "filename", "the source")))):  # A faulty patient tag is found here.
        report = hd.sr.ComprehensiveSR(
            evidence=evidence,
            content=content,
            series_instance_uid=hd.UID(),
            series_number=SERIES_NUMBER,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="monai-climat",
            software_versions=__version__,
            series_description=description,
            specific_character_set="ISO_IR 192",
            coding_schemes=[scheme],
            is_complete=True,
            is_final=False,
            is_verified=False,
        )
    with atomic(path, durable=False) as partial:
        report.save_as(partial)
