"""The labels that stand, as a cohort table that trains as it is."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pandas as pd
from fastapi import HTTPException

from monai_climat.data.images.checks import file_digest
from monai_climat.data.tables.cells import fold_case
from monai_climat.errors import UserError
from monai_climat_label.cases import Cases, Reading
from monai_climat_label.model import Model
from monai_climat_label.studies import Study
from monai_climat_label.values import SIDE_NAMES, Values


@dataclass(frozen=True)
class LeftOut:
    """A label, or the image of another visit, that cannot be used, and why."""

    id: str
    side: str
    reason: str


@dataclass
class Row:
    """One row of the table. A row without a `reading` is another visit of a person who has one."""

    study: Study
    side: str
    person: str
    values: Values
    reading: Reading | None


@dataclass
class Corrections:
    """The table, the person of each of its subjects in the order of their first labels, and what it leaves out."""

    table: pd.DataFrame
    people: dict[str, str]
    left_out: list[LeftOut] = field(default_factory=list)


def standing_labels(model: Model, cases: Cases) -> list[tuple[Study, Reading]]:
    """The labels that stand for a model, the oldest first."""
    studies = cases.catalogue.studies
    labelled = [studies[id] for id in cases.labelled_ids(model.targets)]
    labels = [(study, reading) for study in labelled for reading in cases.readings(study, model.targets).values()]
    return sorted(labels, key=lambda label: (label[1].time, label[0].id))


def person_of(study: Study, cases: Cases) -> str:
    """Who a study is of, however the id is spelled. An image without a person counts as one."""
    return fold_case(cases.person(study) or study.id)


def collect_corrections(model: Model, cases: Cases) -> Corrections:
    """Every label that the model can be trained on, with the person's other visits from the table."""
    left_out: list[LeftOut] = []
    labels = []
    for study, reading in standing_labels(model, cases):
        if reason := _label_refusal(model, cases, study, reading):
            left_out.append(LeftOut(study.id, reading.side, reason))
        else:
            labels.append((study, reading))
    rows = _trainable(model, _rows(model, cases, labels), left_out)
    labelled = {(row.values["subject"], row.side) for row in rows if row.reading}
    rows = [row for row in rows if (row.values["subject"], row.side) in labelled]
    people = {str(row.values["subject"]): row.person for row in rows}
    return Corrections(model.table([row.values for row in rows]), people, left_out)


def _label_refusal(model: Model, cases: Cases, study: Study, reading: Reading) -> str:
    """Why a label cannot be used, or "". It may have been stored for another model, or under another table."""
    try:
        cases.catalogue.require_inside(study)
        cases.require_own_side(study, reading.side)
        model.check_values(reading.values)
    except HTTPException as refusal:
        return refusal.detail
    except UserError as error:
        return model.wording.reason(error)
    return ""


def _rows(model: Model, cases: Cases, labels: list[tuple[Study, Reading]]) -> list[Row]:
    """The rows, series by series. An image outside the table has no time, so it is a series of its own."""
    readings = {(study.id, reading.side): reading for study, reading in labels}
    series: dict[tuple[str, str], dict[str, Study]] = defaultdict(dict)
    for study, reading in labels:
        is_followed = model.kind == "forecast" and study.time is not None
        visits = series[study.person if is_followed else f"/{study.id}", reading.side]
        if is_followed and not visits:
            visits |= {visit.id: visit for visit in cases.catalogue.series(study, reading.side)}
        visits[study.id] = study

    rows = []
    sides_taken: dict[str, list[str]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for (_, side), visits in series.items():
        first = next(iter(visits.values()))
        person = person_of(first, cases)
        subject = spellings.setdefault(person, cases.person(first) or first.id)
        if model.kind == "forecast":
            subject = _free_subject(subject, side, sides_taken)
        for visit in sorted(visits.values(), key=lambda visit: visit.time or 0):
            values = cases.values(visit, side) | first.end | {"id": visit.id, "subject": subject}
            if not model.uses_images or not cases.catalogue.is_inside(visit):
                values["image"] = ""
            rows.append(Row(visit, side, person, values, readings.get((visit.id, side))))
    return rows


def _free_subject(person: str, side: str, sides_taken: dict[str, list[str]]) -> str:
    """A subject for one more series of a person. One subject holds a left and a right series, or one without a side."""
    subject = person
    number = 1
    while (taken := sides_taken[subject]) and (side in taken or not {side, *taken} <= set(SIDE_NAMES)):
        number += 1
        subject = f"{person} ({number})"
    sides_taken[subject].append(side)
    return subject


def _trainable(model: Model, rows: list[Row], left_out: list[LeftOut]) -> list[Row]:
    """Leave out what the model would refuse in use, such as a chest that was graded as a knee.

    Of the copies of one image under different subjects only the first is kept, since training refuses those.
    """
    if not rows:
        return []
    prepared = model.prepare([row.values for row in rows], model.cache)
    answers = Counter(prepared.answered)
    firsts: dict[str, Row] = {}
    kept = []
    for position, row in enumerate(rows):
        reason = prepared.refusals.get(position, "")
        if answers[position] > 1:
            reason = "The film shows both knees, and the label names no side."
        if reason:
            what = "It cannot be trained on." if row.reading else "This unlabelled visit cannot be trained on."
            left_out.append(LeftOut(row.study.id, row.side, f"{what} {reason}"))
            continue
        image = str(row.values["image"])
        digests = [file_digest(image), prepared.digests[position]] if image else []
        copies = [firsts[digest] for digest in digests if digest in firsts]
        other = next((copy for copy in copies if copy.values["subject"] != row.values["subject"]), None)
        if other:
            left_out.append(LeftOut(row.study.id, row.side, f"It is the same image as '{other.study.id}'."))
            continue
        firsts |= dict.fromkeys(digests, row)
        kept.append(row)
    return kept
