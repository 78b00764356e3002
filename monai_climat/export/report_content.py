"""The content tree of a structured report. Standard codes are used where they exist, and ours elsewhere."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from highdicom import UID, sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from monai_climat import __version__
from monai_climat.data.reports.findings import FINDINGS

SCHEME = "99CLIMAT"
NOTICE = "Made by research software, not a medical device. No person has verified it."
MADE_UP = " The model was trained on made-up data."
TITLE = Code("18748-4", "LN", "Diagnostic Imaging Report")
YEARS, NO_UNITS = Code("a", "UCUM", "year"), Code("1", "UCUM", "no units")
SIDES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
CONTAINS = sr.RelationshipTypeValues.CONTAINS


def document(items: Sequence[Any], evidence: Sequence[Any], *, model: str, made_up: bool) -> Any:
    """The root: a device as the observer, the notice, the answer's `items`, and the source images."""
    software = f"monai-climat {__version__}, model {model}"
    device = sr.DeviceObserverIdentifyingAttributes(
        uid=UID.from_uuid(str(uuid.uuid5(uuid.NAMESPACE_OID, software))), name=software
    )
    images = [
        sr.ImageContentItem(codes.DCM.SourceImage, image.SOPClassUID, image.SOPInstanceUID, relationship_type=CONTAINS)
        for image in evidence
    ]
    parts = [*sr.ObserverContext(codes.DCM.Device, device), _text(codes.DCM.Comment, NOTICE + MADE_UP * made_up)]
    return _container(TITLE, [*parts, *items, *images], relationship=None)


def forecast_items(rows: pd.DataFrame, classes: Mapping[str, Sequence[str]]) -> list[Any]:
    """One visit's forecasts. Of two for a horizon, the one that knew today's grade is given."""
    side = SIDES.get(rows["side"].iloc[0])
    items = [sr.CodeContentItem(codes.SCT.Laterality, side, sr.RelationshipTypeValues.HAS_CONCEPT_MOD)] if side else []
    for row in rows.drop_duplicates(["target", "horizon"], keep="last").to_dict("records"):
        parts = [_text(_ours("Target"), row["target"]), _number(_ours("Horizon"), row["horizon"], YEARS)]
        if row["grade_known"] and pd.notna(row["current"]):
            parts.append(_text(_ours("Grade given"), row["current"]))
        parts.append(_text(_ours("Likeliest grade"), row["predicted"]))
        if row["prediction_set"]:
            parts.append(_text(_ours("Prediction set"), row["prediction_set"]))
        if pd.notna(row["progression"]):
            parts.append(_number(_ours("Progression"), row["progression"]))
        parts += [_outcome(_ours("Grade"), name, row[f"p_{name}"]) for name in classes[row["target"]]]
        items.append(_container(_ours("Forecast"), parts))
    return items


def draft_items(draft: Mapping[str, Any]) -> list[Any]:
    """One study's drafted report, and the probability of each finding."""
    text = _text(codes.DCM.Finding, draft["generated"] or "The model wrote no text.")
    outcomes = [_outcome(_ours("Observation"), name.replace("_", " "), draft[f"p_{name}"]) for name in FINDINGS]
    return [_container(Code("59776-5", "LN", "Findings"), [text]), *outcomes]


def _ours(meaning: str) -> Code:
    return Code(meaning.upper().replace(" ", "_"), SCHEME, meaning)


def _text(name: Code, value: str) -> Any:
    return sr.TextContentItem(name, value, CONTAINS)


def _number(name: Code, value: float, unit: Code = NO_UNITS) -> Any:
    return sr.NumContentItem(name, float(value), unit, relationship_type=CONTAINS)


def _outcome(name: Code, value: str, probability: float) -> Any:
    return _container(_ours("Outcome"), [_text(name, value), _number(_ours("Probability"), probability)])


def _container(name: Code, items: Sequence[Any], *, relationship: Any = CONTAINS) -> Any:
    container = sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=relationship)
    container.ContentSequence = sr.ContentSequence(items)
    return container
