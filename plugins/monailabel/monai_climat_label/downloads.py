"""The corrections as files to take away: a training table, DICOM structured reports, and the whole history."""

import io
import zipfile
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Depends, Response

from monai_climat.data.tables.table import write_table
from monai_climat.errors import UserError
from monai_climat.export.structured_reports import write_correction
from monai_climat_label.app import current_store, named_model
from monai_climat_label.cases import Cases, Reading, side_of
from monai_climat_label.corrections import LeftOut, collect_corrections, standing_labels
from monai_climat_label.model import Model
from monai_climat_label.studies import Study
from monai_climat_label.tuning import TURNS
from monai_climat_label.values import Json, without_nulls

router = APIRouter(prefix="/corrections")
ServedModel = Annotated[Model, Depends(named_model)]


@router.get("/table.csv")
def table(model: ServedModel) -> Response:
    """The labels that stand, as a cohort table with absolute image paths."""
    corrections = collect_corrections(model, current_store().cases)
    rows = corrections.table
    if rows.empty:
        raise UserError(_nothing_to_download(corrections.left_out))
    people = list(dict.fromkeys(corrections.people.values()))
    if len(people) < len(corrections.people):
        # Some person has several subjects, so an automatic split could put them on both sides of it.
        turns = TURNS["new"]
        splits = {person: turns[number % len(turns)] for number, person in enumerate(people)}
        rows["split"] = rows["subject"].map(corrections.people).map(splits)
    return _download(_csv(rows), f"{model.name}-table.csv", "text/csv")


@router.get("/table.csv.left_out.json")
def left_out_of_table(model: ServedModel) -> list[Json]:
    """What the table leaves out, and why."""
    return [asdict(item) for item in collect_corrections(model, current_store().cases).left_out]


@router.get("/reports.zip")
def reports(model: ServedModel) -> Response:
    """A structured report for each label of a DICOM study, and an index of all labels."""
    archive, index = _structured_reports(model, current_store().cases)
    if not any(row["file"] for row in index):
        raise UserError(_nothing_to_download([LeftOut(row["study"], row["side"], row["reason"]) for row in index]))
    return _download(archive, f"{model.name}-reports.zip", "application/zip")


@router.get("/reports.zip.left_out.json")
def left_out_of_reports(model: ServedModel) -> list[Json]:
    """The labels that have no structured report, and why."""
    _, index = _structured_reports(model, current_store().cases)
    return [asdict(LeftOut(row["study"], row["side"], row["reason"])) for row in index if row["reason"]]


@router.get("/history.csv")
def history() -> Response:
    """Everything that was ever submitted, for all models, with a row for each value."""
    cases = current_store().cases
    rows = []
    for record in cases.labels.records().values():
        study = cases.catalogue.studies.get(record.id) or Study(record.id)
        for position, entry in enumerate(record.entries):
            about = {
                "time": _moment(entry.time).isoformat(timespec="seconds"),
                "reader": entry.reader,
                "study": record.id,
                "subject": cases.person(study),
                "side": side_of(entry, study, record),
                "action": entry.kind,
                "withdrawn": entry.kind == "label" and position not in record.standing,
            }
            cells = entry.values or {"": None}
            rows += [(entry.time, about | {"column": name, "value": cell}) for name, cell in cells.items()]
    if not rows:
        raise UserError(_nothing_to_download([]))
    in_order = [row for _, row in sorted(rows, key=lambda row: row[0])]
    return _download(_csv(pd.DataFrame(in_order, dtype=object)), "history.csv", "text/csv")


def _structured_reports(model: Model, cases: Cases) -> tuple[bytes, list[Json]]:
    index = []
    content = io.BytesIO()
    with TemporaryDirectory() as folder, zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, (study, reading) in enumerate(standing_labels(model, cases), start=1):
            file = Path(folder, f"label-{number}.dcm")  # an id need not be a safe file name
            reason = _write_report(file, model, cases, study, reading)
            if not reason:
                archive.write(file, file.name)
            about = {"study": study.id, "side": reading.side, "reader": reading.reader}
            index.append(about | {"file": "" if reason else file.name, "reason": reason})
        archive.writestr("index.csv", _csv(pd.DataFrame(index)))
    return content.getvalue(), index


def _write_report(file: Path, model: Model, cases: Cases, study: Study, reading: Reading) -> str:
    """Write one label as a structured report. Returns why that cannot be done, or ""."""
    source = cases.catalogue.dicom_source(study)
    if not source:
        return "It has no DICOM image for a report to belong to."
    label = {name: str(cell) for name, cell in without_nulls(reading.values).items() if name in model.targets}
    reader = reading.reader or "Unnamed reader"
    time = _moment(reading.time)
    try:
        if model.kind == "report":
            write_correction(file, source, report=label["report"], reader=reader, time=time)
        else:
            write_correction(file, source, grades=label, side=reading.side, reader=reader, time=time)
    except UserError as error:
        return model.wording.reason(error)
    return ""


def _nothing_to_download(left_out: list[LeftOut]) -> str:
    if not left_out:
        return "There is nothing to download yet. Submit a label first."
    return f"None of the labels can go into this file. For '{left_out[0].id}': {left_out[0].reason}"


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _csv(rows: pd.DataFrame) -> bytes:
    with TemporaryDirectory() as folder:
        write_table(rows, Path(folder, "table.csv"))
        return Path(folder, "table.csv").read_bytes()


def _download(content: bytes, name: str, media_type: str) -> Response:
    plain_name = name.encode("ascii", "replace").decode().replace("?", "_")
    return Response(
        content, media_type=media_type, headers={"content-disposition": f'attachment; filename="{plain_name}"'}
    )
