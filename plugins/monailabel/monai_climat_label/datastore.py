"""MONAI Label's datastore over a studies folder. It reads nothing outside it, and never changes a file in it."""

import filecmp
import json
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from monailabel.interfaces.datastore import Datastore

from monai_climat.apps.run_folder import digest
from monai_climat.data.cohort.identifiers import SIDES
from monai_climat.data.images.files import file_kind, probe_image
from monai_climat.errors import UserError
from monai_climat.files import atomic, read_json, write_json
from monai_climat_label.labels import checked_label, read_label_file
from monai_climat_label.model import Model
from monai_climat_label.studies import SUFFIXES, Study, Values, find_studies, find_table, inside

FINAL = "final"
MAX_NAME_BYTES = 200
SCANNING_SHARE = 0.05  # of the time, at most, goes on looking for new files


def entered(values: Values) -> Values:
    """The cells among a client's parameters. "" is a field left alone; null says that the value is not known."""
    cells = {name.strip().lower(): cell for name, cell in values.items() if cell != ""}
    if cells.get("side") is not None:
        side = str(cells["side"]).strip()
        cells["side"] = next((name for name, words in SIDES.items() if side.lower() in words), side)
    return cells


class StudyStore(Datastore):
    """Keeps a JSON record for each study in `output_dir/labels`: its `info`, and every label ever `submitted`."""

    def __init__(self, folder: Path, table: Path | None, output_dir: Path, models: Sequence[Model]) -> None:
        self.folder, self.table, self.output_dir, self.models = folder, table, output_dir, models
        records = (read_json(file) for file in sorted((output_dir / "labels").glob("[!.]*.json")))
        self.records: dict[str, Values] = {record["id"]: record for record in records}
        self.studies: dict[str, Study] = {}
        self.next_scan = 0.0
        self.refresh()

    def refresh(self) -> None:
        started = time.monotonic()
        self.studies = find_studies(self.folder, self.table or find_table(self.folder), skip=self.output_dir)
        self.next_scan = started + (time.monotonic() - started) / SCANNING_SHARE

    def study(self, id: str) -> Study:
        """The study with this id, with this path, or whose file has this name without its suffix."""
        if id not in self.studies:
            if "\0" in id or not inside(self.folder / id, self.folder):
                raise HTTPException(403, "That path is outside the studies folder. Upload the image instead.")
            id = Path(os.path.relpath(self.folder / id, self.folder)).as_posix()
            if not (found := self._named(id)):
                self.refresh()
                found = self._named(id)
            if len(found) != 1:
                choices = f"could mean {' or '.join(found)}" if found else "is not in the studies folder"
                raise HTTPException(422 if found else 404, f"The study '{id}' {choices}.")
            id = found[0]
        self.require_inside(self.studies[id])
        return self.studies[id]

    def _named(self, id: str) -> list[str]:
        if id in self.studies:
            return [id]
        return [other for other in self.studies if other.startswith(id) and other[len(id) :].lower() in SUFFIXES]

    def require_inside(self, study: Study) -> None:
        files = [study.image, study.image.replace(".hdr", ".img")]
        files += map(str, Path(study.image).iterdir()) if os.path.isdir(study.image) else []
        if study.image and not all(inside(file, self.folder) for file in files):
            raise HTTPException(403, f"The image of '{study.id}' is outside the studies folder. Copy it there.")

    def submitted(self, study: Study) -> dict[str, Values]:
        """The labels so far for each side, later ones over earlier ones. A film of both knees has two."""
        sides: dict[str, Values] = {}
        for label in self.records.get(study.id, {}).get("submitted", []):
            sides.setdefault(label.get("side") or study.values.get("side") or "", {}).update(label)
        return sides

    def values(self, study: Study, given: Values | None = None) -> Values:
        """The table's row, under what came with the upload, under the submitted label, under what is `given` now."""
        known, given = study.values | self.records.get(study.id, {}).get("info", {}), given or {}
        labels = self.submitted(study)
        side = (known | given).get("side") or (next(iter(labels)) if len(labels) == 1 else "")
        return known | labels.get(side, {}) | given

    def visits(self, study: Study, given: Values | None = None) -> list[Values]:
        """The values of the person's visits up to this one. Only this one's image is read, so all carry that."""
        now = self.values(study, given)
        earlier = study.track[: study.track.index(study)] if study.track else []
        shared = {"image": study.image, "subject": now.get("subject") or study.id, "side": now.get("side")}
        visits = [*((visit, self.values(visit)) for visit in earlier), (study, now)]
        return [values | shared | {"time": visit.values.get("time", 0)} for visit, values in visits]

    def _update(self, id: str, **parts: Any) -> None:
        record = {"id": id, "info": {}, "submitted": []} | self.records.get(id, {}) | parts
        write_json(self._record_file(id), record)
        self.records[id] = record

    def _record_file(self, id: str) -> Path:
        return self.output_dir / "labels" / f"{digest(id)[:32]}.json"

    # The rest is MONAI Label's interface.

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: Values) -> str:
        if label_tag != FINAL:
            raise UserError(f"Labels are kept under the tag '{FINAL}' only.")
        study = self.study(image_id)
        label = entered(label_info | read_label_file(Path(label_filename)))
        label = checked_label(label, self.values(study, label) | {"image": study.image}, self.models)
        earlier = self.records.get(study.id, {}).get("submitted", [])
        self._update(study.id, submitted=[*earlier, label | {"submitted_at": time.time()}])
        return study.id

    def add_image(self, image_id: str, image_filename: str, image_info: Values) -> str:
        upload = Path(image_filename)
        try:
            probe_image(upload)
        except UserError as error:
            raise UserError(str(error).replace(image_filename, image_id)) from None
        fallback = ".dcm" if file_kind(upload) == "dicom" else ".png"  # pictures are read by their content
        suffix = next((suffix for suffix in SUFFIXES if upload.name.lower().endswith(suffix)), fallback)
        name = image_id if image_id.lower().endswith(suffix) else image_id + suffix
        if name[0] == "." or set(name) & set("/\\:") or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
            raise UserError("An upload's name must be a short file name, with no folder and no dot at its start.")
        target = self.folder / name
        if not os.path.lexists(target):
            with atomic(target) as partial:
                shutil.copyfile(upload, partial)
        elif not (inside(target, self.folder) and target.is_file() and filecmp.cmp(upload, target, shallow=False)):
            raise HTTPException(409, f"Another image is already named '{name}'. Upload this one under a new name.")
        self.update_image_info(name, image_info)
        return name

    def update_image_info(self, image_id: str, info: Values) -> None:
        id = self.study(image_id).id
        cells = {name: cell for name, cell in entered(info).items() if name not in ("user", "client_id", "strategy")}
        if cells:
            self._update(id, info=self.records.get(id, {}).get("info", {}) | cells)

    def get_image_info(self, image_id: str) -> Values:
        study = self.study(image_id)
        name = Path(study.image).name or study.id
        return {"name": name, "path": study.image, "values": self.values(study), "listed": bool(study.values)}

    def get_image_uri(self, image_id: str) -> str:
        return self.study(image_id).image

    def get_image(self, image_id: str, params: Any = None) -> bytes:
        return Path(self.get_image_uri(image_id)).read_bytes()

    def list_images(self) -> list[str]:
        if time.monotonic() > self.next_scan:
            self.refresh()
        return list(self.studies)

    def _labelled(self, id: str) -> bool:
        return id in self.studies and bool(self.records.get(id, {}).get("submitted"))

    def get_labeled_images(self, label_tag: Any = None, labels: Any = None) -> list[str]:
        return [id for id in self.records if self._labelled(id)]

    def get_unlabeled_images(self, label_tag: Any = None, labels: Any = None) -> list[str]:
        return [id for id in self.list_images() if not self._labelled(id)]

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        id = self.study(image_id).id
        return {FINAL: id} if self._labelled(id) else {}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        id = self.get_label_by_image_id(label_id, label_tag)
        return id and str(self._record_file(id))

    def get_label(self, label_id: str, label_tag: str, params: Any = None) -> bytes:
        return json.dumps(self.get_label_info(label_id, label_tag)).encode()

    def get_label_info(self, label_id: str, label_tag: str) -> Values:
        id = self.get_label_by_image_id(label_id, label_tag)
        return self.records[id]["submitted"][-1] if id else {}

    def remove_label(self, label_id: str, label_tag: str) -> None:
        if id := self.get_label_by_image_id(label_id, label_tag):
            self._update(id, submitted=[])

    def datalist(self) -> list[Values]:
        ids = self.get_labeled_images()
        return [{"image": self.studies[id].image, "label": str(self._record_file(id))} for id in ids]

    def status(self) -> Values:
        done = len(self.get_labeled_images())
        return {"total": len(self.studies), "completed": done, "label_tags": {FINAL: done}}

    def json(self) -> Values:
        def entry(id: str) -> Values:
            label = {FINAL: {"ext": ".json", "info": {}}} if self._labelled(id) else {}
            return {"image": {"ext": "", "info": {"name": id}}, "labels": label}

        objects = {id: entry(id) for id in self.list_images()}
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def name(self) -> str:
        return self.folder.name

    def description(self) -> str:
        return "Studies to grade or report"

    def _refuse(self, *args: Any) -> Any:
        raise HTTPException(405, "This server does not rename, pack or delete studies. Do that in the folder itself.")

    def update_label_info(self, label_id: str, label_tag: str, info: Values) -> None:
        raise HTTPException(405, "A label is not edited in place. Submit it again.")

    set_name = set_description = remove_image = get_dataset_archive = _refuse
