"""What is known of a study: the table's row, under what readers have submitted."""

from dataclasses import dataclass

from monai_climat.errors import UserError
from monai_climat_label.catalogue import Catalogue
from monai_climat_label.history import Entry, LabelStore, Record
from monai_climat_label.studies import Study
from monai_climat_label.values import SIDE_NAMES, Values, without_nulls


@dataclass(frozen=True)
class Reading:
    """The label that stands for one side of a study, with its latest reader and time.

    Attributes:
        positions: the places in the history of the entries that make it up.
    """

    side: str
    values: Values
    reader: str
    time: float
    positions: tuple[int, ...]


def side_of(entry: Entry, study: Study, record: Record) -> str:
    """The side that an entry is about. One that names none is about the study's own, or else the first named."""
    first_named = next((other.side for other in record.entries if other.side), "")
    return entry.side or str(record.info.get("side") or "") or study.side or first_named


def readings(study: Study, record: Record, targets: list[str]) -> dict[str, Reading]:
    """The standing labels that give any of `targets`, by side, with the latest last. A film of both knees has two."""
    found: dict[str, Reading] = {}
    for position, entry in record.standing.items():
        if entry.kind != "label" or not without_nulls(entry.values).keys() & set(targets):
            continue
        side = side_of(entry, study, record)
        earlier = found.pop(side, Reading(side, {}, "", 0, ()))
        values = earlier.values | entry.values
        found[side] = Reading(side, values, entry.reader, entry.time, (*earlier.positions, position))
    return found


class Cases:
    """Puts together the rows that a model is given.

    Args:
        catalogue: the studies.
        labels: what was submitted for them.
        targets: the columns that make a label, for all the models that are served.
    """

    def __init__(self, catalogue: Catalogue, labels: LabelStore, targets: list[str]) -> None:
        self.catalogue = catalogue
        self.labels = labels
        self.targets = targets

    def readings(self, study: Study, targets: list[str] | None = None) -> dict[str, Reading]:
        """A study's standing labels by side, for the given targets or for any."""
        return readings(study, self.labels.record(study.id), targets or self.targets)

    def labelled_ids(self, targets: list[str] | None = None) -> set[str]:
        """The studies that have a standing label for one of the given targets, or for any."""
        wanted = targets or self.targets
        studies = self.catalogue.studies
        records = self.labels.records().values()
        return {record.id for record in records if record.id in studies and not record.labelled.isdisjoint(wanted)}

    def person(self, study: Study) -> str:
        """The table's subject, or else the one that a client named, or else the DICOM patient id, or ""."""
        if study.row:
            return study.person
        return self.labels.record(study.id).subject or study.person

    def usual_side(self, study: Study) -> str:
        """The side that is meant where none is asked for: that of the only label, or else the study's own."""
        record = self.labels.record(study.id)
        labelled = list(self.readings(study))
        if len(labelled) == 1:
            return labelled[0]
        own = str(record.info.get("side") or "") or study.side
        if own or labelled:
            return own
        return next((entry.side for entry in reversed(record.standing.values()) if entry.side), "")

    def require_own_side(self, study: Study, side: str) -> None:
        """Refuse a label for the other side where the table has that side's visit as a study of its own."""
        if not study.side or side == study.side:
            return
        for other in self.catalogue.series(study, side):
            if other.time == study.time:
                raise UserError(
                    f"The cohort has this study as the {SIDE_NAMES[study.side]} side, and the {SIDE_NAMES[side]} side "
                    f"of the same visit as '{other.id}'. Grade that side there, or have the cohort table corrected."
                )

    def recorded(self, study: Study, side: str) -> Values:
        """The table's row under the values that came with the upload. The table's grades hold for its own side only."""
        values = study.row | self.labels.record(study.id).info
        if study.row and study.side and side != study.side:
            return {name: cell for name, cell in values.items() if name not in self.targets}
        return values

    def values(self, study: Study, side: str) -> Values:
        """One side's row: what is recorded, under the clinical values and labels that were submitted."""
        record = self.labels.record(study.id)
        recorded = self.recorded(study, side)
        values = dict(recorded)
        for entry in record.standing.values():
            holds_for_both_sides = entry.kind == "values" and not entry.side
            if holds_for_both_sides or side_of(entry, study, record) == side:
                # A label that leaves a target blank takes back the reader's grade, and not the table's.
                for name, cell in entry.values.items():
                    values[name] = recorded.get(name) if cell is None and name in self.targets else cell
        identity: Values = {"subject": self.person(study) or study.id, "side": side or None}
        return values | identity | {"time": study.time or 0, "image": study.image}

    def visits(self, study: Study, given: Values) -> list[Values]:
        """The rows of the person's visits up to this one, with the `given` cells in the last.

        A model reads only the last visit's image. The earlier rows name it too, so that no other is loaded.
        """
        side = str(given["side"] or "") if "side" in given else self.usual_side(study)
        side = side or study.side
        today = self.values(study, side) | given | {"side": side or None}
        earlier = [other for other in self.catalogue.series(study, side) if (other.time or 0) < (study.time or 0)]
        shared = {"subject": today["subject"] or study.id, "image": study.image}
        return [values | shared for values in [*(self.values(other, side) for other in earlier), today]]

    def priors(self, study: Study) -> list[Study]:
        """The person's other images to compare with, the latest first. Those known to be later are left out."""
        if study.time is not None:
            series = self.catalogue.series(study, study.side)
            return [other for other in reversed(series) if other.image and (other.time or 0) < study.time]
        others = [other for other in self.catalogue.of_person(self.person(study)) if other.id != study.id]
        comparable = [other for other in others if other.image and {other.side, study.side} != {"L", "R"}]
        earlier = [other for other in comparable if not study.date or other.date <= study.date]
        return sorted(earlier, key=lambda other: (other.date, other.time or 0), reverse=True)
