"""The worklist: searching, filtering and counting the studies. It reads no file, so its size costs little."""

from dataclasses import dataclass
from typing import Literal

from monai_climat.data.tables.cells import label
from monai_climat_label.cases import Cases
from monai_climat_label.model import Model
from monai_climat_label.studies import Study
from monai_climat_label.values import Json


@dataclass(frozen=True)
class Filters:
    """Which studies are listed.

    Attributes:
        search: words that must all be in the study's id or its person's.
        status: "left" to read, "done", or "changed" for a label that differs from the table's.
        side: "L", "R", or "" for any.
    """

    search: str = ""
    status: Literal["all", "left", "done", "changed"] = "all"
    side: Literal["", "L", "R"] = ""


class Worklist:
    """The studies as they stand for one model. A study is done once it has a label for that model."""

    def __init__(self, model: Model, cases: Cases) -> None:
        self.model = model
        self.cases = cases
        self.studies = cases.catalogue.current()
        self.done = cases.labelled_ids(model.targets)

    def page(self, filters: Filters, offset: int, limit: int, around: str | None) -> Json:
        """Up to `limit` rows, with the number `found`, the `position` of the study `around`, and the counts."""
        listed = self._listed(filters)
        current = self.studies.get(around or "")
        position = listed.index(current) if current in listed else None
        if position is not None and not offset <= position < offset + limit:
            offset = position - limit // 4
        offset = max(0, min(offset, len(listed) - limit))
        return {
            "rows": [self._row(study) for study in listed[offset : offset + limit]],
            "offset": offset,
            "found": len(listed),
            "position": position,
            "done": len(self.done),
            "left": len(self._listed(Filters(status="left"))),
        }

    def neighbour(self, filters: Filters, id: str, *, forward: bool) -> str | None:
        """The next listed study, going round at the end. The study `id` itself need not be listed."""
        listed = set(self._listed(filters))
        ring = list(self.studies.values())
        if not forward:
            ring.reverse()
        if id in self.studies:
            position = ring.index(self.studies[id])
            ring = ring[position + 1 :] + ring[:position]
        return next((study.id for study in ring if study in listed), None)

    def _listed(self, filters: Filters) -> list[Study]:
        studies = list(self.studies.values())
        if words := filters.search.casefold().split():
            named = {id: record.subject.casefold() for id, record in self.cases.labels.records().items()}
            for word in words:
                studies = [study for study in studies if word in study.search_text or word in named.get(study.id, "")]
        if filters.status == "left":
            # A model that reads images is corrected from the image, so a visit without one is not waiting.
            needs_none = not self.model.uses_images
            studies = [study for study in studies if study.id not in self.done and (study.image or needs_none)]
        elif filters.status != "all":
            studies = [study for study in studies if study.id in self.done]
        if filters.status == "changed":
            studies = [study for study in studies if self._differs_from_table(study)]
        if filters.side:
            studies = [study for study in studies if filters.side in self._sides(study)]
        return studies

    def _sides(self, study: Study) -> list[str]:
        if study.id in self.done and not study.side:
            return list(self.cases.readings(study, self.model.targets))
        return [study.side]

    def _differs_from_table(self, study: Study) -> bool:
        for side, reading in self.cases.readings(study, self.model.targets).items():
            recorded = self.cases.recorded(study, side)
            for name in self.model.targets:
                grades = [reading.values.get(name), recorded.get(name)]
                if None not in grades and label(str(grades[0])) != label(str(grades[1])):
                    return True
        return False

    def _row(self, study: Study) -> Json:
        return {
            "id": study.id,
            "person": self.cases.person(study),
            "side": study.side,
            "time": study.time,
            "date": study.date,
            "has_image": bool(study.image) if self.model.uses_images else None,
            "label": self._label_summary(study) if study.id in self.done else None,
        }

    def _label_summary(self, study: Study) -> str:
        """The first grade of each side that has a label. A side is named unless it is the study's own."""
        if self.model.kind == "report":
            return ""
        parts = []
        for side, reading in sorted(self.cases.readings(study, self.model.targets).items(), reverse=True):
            grade = reading.values.get(self.model.targets[0])
            parts.append(f"{'' if side == study.side else side} {'' if grade is None else grade}".strip())
        return ", ".join(parts)
