"""The content tree of a structured report. DICOM's and SNOMED's codes are used where they exist, and ours elsewhere."""

import re
import uuid
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from highdicom import UID, sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from monai_climat import __version__
from monai_climat.calibration.findings import ABSENT, NOT_ASSESSED, POSSIBLE, PRESENT
from monai_climat.data.reports.drafts import CheckedDraft
from monai_climat.data.reports.findings import standard_finding
from monai_climat.data.reports.regions import Box

SCHEME = "99CLIMAT"
NOTICE = "Made by research software, not a medical device. No person has verified it."
MADE_UP_NOTICE = "The model was trained on made-up data."
READER_NOTICE = "A reader's entry in research software, not a medical device. It is not a signed report."

TITLE = Code("18748-4", "LN", "Diagnostic Imaging Report")
YEARS = Code("a", "UCUM", "year")
NO_UNITS = Code("1", "UCUM", "no units")
SIDES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
STATES = {
    PRESENT: codes.SCT.Present,
    POSSIBLE: Code("371930009", "SCT", "Possible"),
    ABSENT: codes.SCT.Absent,
    NOT_ASSESSED: codes.SCT.NotEvaluated,
}
FINDING_CODES = {
    "atelectasis": Code("46621007", "SCT", "Atelectasis"),
    "cardiomegaly": Code("8186001", "SCT", "Cardiomegaly"),
    "consolidation": Code("95436008", "SCT", "Lung consolidation"),
    "edema": codes.SCT.PulmonaryEdema,
    "fibrosis": codes.SCT.Fibrosis,
    "fracture": Code("125605004", "SCT", "Fracture of bone"),
    "infiltration": codes.DCM.Infiltrate,
    "lung_lesion": codes.SCT.Lesion,
    "lung_opacity": codes.DCM.AbnormalOpacity,
    "mass": codes.SCT.Mass,
    "nodule": codes.SCT.Nodule,
    "pleural_effusion": codes.SCT.PleuralEffusion,
    "pneumonia": Code("233604007", "SCT", "Pneumonia"),
    "pneumothorax": codes.SCT.Pneumothorax,
}
CONTAINS = sr.RelationshipTypeValues.CONTAINS
LONGEST_NAME = 63  # DICOM allows 64 characters in a person's name


def model_document(
    items: Sequence[sr.ContentItem], evidence: Sequence[Dataset], *, model: str, made_up: bool
) -> sr.ContainerContentItem:
    """The root of a model's answer: the software as the observer, a notice, the `items`, and the source images."""
    software = f"monai-climat {__version__}, model {model}"
    uid = UID.from_uuid(str(uuid.uuid5(uuid.NAMESPACE_OID, software)))
    observer = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(uid=uid, name=software))
    return _document(observer, f"{NOTICE} {MADE_UP_NOTICE}" if made_up else NOTICE, items, evidence)


def reader_document(
    items: Sequence[sr.ContentItem], evidence: Sequence[Dataset], *, reader: str
) -> sr.ContainerContentItem:
    """The root of a person's correction, with that person as the observer."""
    # A backslash or an equals sign would split the name, and a closing caret marks a name in one part.
    name = " ".join(re.sub(r"[\\=^\x00-\x1f]", " ", reader).split())[:LONGEST_NAME] or "Unknown"
    observer = sr.ObserverContext(codes.DCM.Person, sr.PersonObserverIdentifyingAttributes(name=f"{name}^"))
    return _document(observer, READER_NOTICE, items, evidence)


def forecast_items(rows: pd.DataFrame, classes: Mapping[str, Sequence[str]]) -> list[sr.ContentItem]:
    """One visit's forecasts. Of two for a horizon, the one that knew today's grade is given."""
    items = _laterality(rows["side"].iloc[0])
    for row in rows.drop_duplicates(["target", "horizon"], keep="last").to_dict("records"):
        parts = [_text(_ours("Target"), row["target"]), _number(_ours("Horizon"), row["horizon"], YEARS)]
        if row["grade_known"] and pd.notna(row["current"]):
            parts.append(_text(_ours("Grade given"), row["current"]))
        parts.append(_text(_ours("Likeliest grade"), row["predicted"]))
        if row["prediction_set"]:
            parts.append(_text(_ours("Prediction set"), row["prediction_set"]))
        if pd.notna(row["progression"]):
            parts.append(_number(_ours("Progression"), row["progression"]))
        for grade in classes[row["target"]]:
            outcome = [_text(_ours("Grade"), grade), _number(codes.DCM.Probability, row[f"p_{grade}"])]
            parts.append(_container(_ours("Outcome"), outcome))
        items.append(_container(_ours("Forecast"), parts))
    return items


def draft_items(draft: CheckedDraft, regions: Mapping[str, sr.ContentItem]) -> list[sr.ContentItem]:
    """A draft's text, and for each finding its probability, code, state, sentences and region."""
    items = [_findings(draft.text)]
    for finding, probability in draft.probabilities.items():
        parts = [_text(_ours("Observation"), finding.replace("_", " "))]
        if probability is not None:
            parts.append(_number(codes.DCM.Probability, probability))
        if code := FINDING_CODES.get(standard_finding(finding) or finding):
            parts.append(sr.CodeContentItem(codes.DCM.Finding, code, CONTAINS))
        if finding in draft.states:
            parts.append(sr.CodeContentItem(codes.DCM.PresenceOfProperty, STATES[draft.states[finding]], CONTAINS))
        parts += [_text(_ours("Sentence"), entry.sentence) for entry in draft.sentences if entry.finding == finding]
        if finding in regions:
            parts.append(regions[finding])
        items.append(_container(_ours("Outcome"), parts))
    return items


def outline_item(corners: np.ndarray, image: Dataset) -> sr.ContentItem:
    """A region as a closed outline on its image. `corners` are [points, 2] as column and row, in stored pixels."""
    source = sr.SourceImageForRegion(image.SOPClassUID, image.SOPInstanceUID)
    return sr.ImageRegion(sr.GraphicTypeValues.POLYLINE, np.vstack([corners, corners[:1]]), source)


def fractions_item(box: Box) -> sr.ContentItem:
    """A region in fractions of a converted image, whose pixels need not be those of the DICOM file."""
    numbers = [_number(_ours(name), value) for name, value in zip(("X", "Y", "Width", "Height"), box, strict=True)]
    return _container(_ours("Region"), numbers)


def correction_items(report: str | None, grades: Mapping[str, str], side: str) -> list[sr.ContentItem]:
    """A reader's report text, and a container with each target's grade."""
    items = _laterality(side)
    if report:
        items.append(_findings(report))
    for target, grade in grades.items():
        items.append(_container(_ours("Reading"), [_text(_ours("Target"), target), _text(_ours("Grade"), str(grade))]))
    return items


def _document(
    observer: sr.ObserverContext, notice: str, items: Sequence[sr.ContentItem], evidence: Sequence[Dataset]
) -> sr.ContainerContentItem:
    images = [
        sr.ImageContentItem(codes.DCM.SourceImage, image.SOPClassUID, image.SOPInstanceUID, relationship_type=CONTAINS)
        for image in evidence
    ]
    root = sr.ContainerContentItem(TITLE, is_content_continuous=False)
    root.ContentSequence = sr.ContentSequence([*observer, _text(codes.DCM.Comment, notice), *items, *images])
    return root


def _laterality(side: str) -> list[sr.ContentItem]:
    modifies = sr.RelationshipTypeValues.HAS_CONCEPT_MOD
    return [sr.CodeContentItem(codes.SCT.Laterality, SIDES[side], modifies)] if side in SIDES else []


def _findings(text: str) -> sr.ContentItem:
    return _container(codes.LN.Findings, [_text(codes.DCM.Finding, text)])


def _ours(meaning: str) -> Code:
    return Code(meaning.upper().replace(" ", "_"), SCHEME, meaning)


def _text(name: Code, value: str) -> sr.ContentItem:
    return sr.TextContentItem(name, value, CONTAINS)


def _number(name: Code, value: float, unit: Code = NO_UNITS) -> sr.ContentItem:
    return sr.NumContentItem(name, float(value), unit, relationship_type=CONTAINS)


def _container(name: Code, items: Sequence[sr.ContentItem]) -> sr.ContentItem:
    container = sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=CONTAINS)
    container.ContentSequence = sr.ContentSequence(items)
    return container
