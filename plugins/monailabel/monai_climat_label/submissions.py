"""Checking and storing what readers submit. Nothing that a reader has not seen is ever replaced unnoticed."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fastapi import HTTPException

from monai_climat.data.images.checks import file_digest
from monai_climat.errors import UserError
from monai_climat.files import atomic
from monai_climat_label.cases import Cases, readings, side_of
from monai_climat_label.fields import readable_name
from monai_climat_label.history import Entry, Record
from monai_climat_label.model import Model
from monai_climat_label.studies import Study
from monai_climat_label.values import Json, Values, entered, without_nulls

LONGEST_READER_NAME = 100


@dataclass(frozen=True)
class Sender:
    """Who submits, and the `revision` of the study's history that they had seen, if they say."""

    reader: str = ""
    revision: int | None = None

    @classmethod
    def of(cls, params: Json) -> Self:
        """Read a request's `reader`, or else MONAI Label's `client_id`, and its `revision`."""
        reader = str(params.get("reader") or params.get("client_id") or "").strip()
        if len(reader) > LONGEST_READER_NAME:
            raise UserError(f"A reader's name may have up to {LONGEST_READER_NAME} characters.")
        revision = params.get("revision")
        if revision is not None and (not isinstance(revision, int) or revision < 0):
            raise UserError("'revision' must be the whole number that came with the study.")
        return cls(reader, revision)


class Submissions:
    """Adds labels, clinical values, masks and withdrawals to the studies' histories."""

    def __init__(self, cases: Cases, models: Sequence[Model]) -> None:
        self.cases = cases
        self.models = models
        self.columns = ["subject", "side", *(name for model in models for name in model.columns)]

    def save_label(self, study: Study, params: Json) -> None:
        """Store grades or a report, with any clinical values beside them, if the models that they are for accept it."""
        cells = entered(params, self.columns)
        models = [model for model in self.models if without_nulls(cells).keys() & set(model.targets)]
        if not models:
            names = " or ".join(dict.fromkeys(self.cases.targets))
            raise UserError(f"The label has no {names}. Give one.")
        side = str(cells.pop("side", None) or self.cases.usual_side(study))
        self.cases.require_own_side(study, side)
        kept = {"subject", *(name for model in models for name in model.columns)}
        cells = {name: cell for name, cell in cells.items() if name in kept}
        for model in models:
            model.check_values(cells)
            model.check_label(cells | {"image": study.image, "side": side})
        sender = Sender.of(params)
        self._add(study, Entry("label", cells, side, sender.reader), sender)

    def save_values(self, study: Study, params: Json) -> None:
        """Store corrected clinical values, which then take the place of the table's."""
        cells = self.checked_values(params)
        if cells:
            sender = Sender.of(params)
            side = str(cells.pop("side", None) or "")
            self._add(study, Entry("values", cells, side, sender.reader), sender)

    def checked_values(self, params: Json) -> Values:
        """The cells among a client's parameters, if every model accepts them as facts."""
        cells = entered(params, self.columns)
        for model in self.models:
            model.check_values(cells)
        return cells

    def save_mask(self, study: Study, file: Path, params: Json) -> None:
        """Keep a viewer's segmentation beside the labels. It is not trained on."""
        name = f"masks/{file_digest(file)[:32]}{''.join(file.suffixes[-2:])}"
        with atomic(self.cases.labels.folder / name) as partial:
            shutil.copyfile(file, partial)
        self._add(study, Entry("mask", {"file": name}, reader=Sender.of(params).reader), Sender())

    def withdraw(self, study: Study, sender: Sender, targets: list[str], side: str | None = None) -> None:
        """Take back the labels that give `targets`, on one side or on all. They stay in the history."""
        labels = self.cases.labels
        with labels.editing(study.id) as record:
            standing = readings(study, record, targets).values()
            withdrawals = [
                Entry("withdrawal", side=reading.side, reader=sender.reader, withdraws=reading.positions)
                for reading in standing
                if side in (None, reading.side)
            ]
            for withdrawal in withdrawals:
                _require_seen(study, record, replace(withdrawal, values=dict.fromkeys(targets)), sender)
            if withdrawals:
                labels.write(record.adding(*withdrawals))

    def _add(self, study: Study, entry: Entry, sender: Sender) -> None:
        labels = self.cases.labels
        with labels.editing(study.id) as record:
            # A client whose answer was lost on the way sends the same again.
            if record.entries and replace(record.entries[-1], time=entry.time) == entry:
                return
            _require_seen(study, record, entry, sender)
            labels.write(record.adding(entry))


def _require_seen(study: Study, record: Record, entry: Entry, sender: Sender) -> None:
    """Refuse an entry if someone has changed the same columns of the same side since the sender opened the study."""
    if sender.revision is None:
        return
    for other in reversed(record.entries[sender.revision :]):
        changed = set(other.values).union(*(record.entries[position].values for position in other.withdraws))
        shared = [name for name in entry.values if name in changed]
        if shared and side_of(other, study, record) == side_of(entry, study, record):
            verb = "withdrew" if other.kind == "withdrawal" else "submitted"
            what = ", ".join(_quoted(name, other.values) for name in shared)
            who = other.reader or "Someone"
            raise HTTPException(409, f"{who} {verb} {what} after you opened this study. Nothing was replaced.")


def _quoted(name: str, values: Values) -> str:
    if name == "report":
        return "a report"
    if values.get(name) is None:
        return readable_name(name)
    return f"{readable_name(name)} {values[name]}"
