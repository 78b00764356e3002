"""MONAI Label's datastore over a studies folder. It reads nothing outside it, and never changes a file in it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from fastapi import HTTPException
from monailabel.interfaces.datastore import Datastore

from monai_climat.errors import UserError
from monai_climat_label import uploads
from monai_climat_label.cases import Cases
from monai_climat_label.catalogue import Catalogue
from monai_climat_label.history import LabelStore
from monai_climat_label.labels import is_mask, read_label_file, read_segment_names
from monai_climat_label.masks import viewer_file, write_as_nifti
from monai_climat_label.model import Model, chosen_models
from monai_climat_label.studies import Study, image_study
from monai_climat_label.submissions import Sender, Submissions
from monai_climat_label.values import Json, entered, fingerprint, without_nulls

FINAL = "final"
MASK = "mask"


class StudyStore(Datastore):
    """The studies of a folder and their labels. The methods without a docstring are MONAI Label's interface.

    Args:
        folder: the resolved studies folder.
        table: the cohort table; by default the one in the folder, if any.
        output_dir: where the labels are kept, under `labels`.
        models: the models that are served, which say what a label is.
        scratch: a private temporary folder.
    """

    def __init__(
        self, folder: Path, table: Path | None, output_dir: Path, models: Sequence[Model], scratch: Path
    ) -> None:
        self.models = models
        self.scratch = scratch
        self.catalogue = Catalogue(folder, table, skip=output_dir)
        self.labels = LabelStore(output_dir / "labels")
        self.cases = Cases(self.catalogue, self.labels, [target for model in models for target in model.targets])
        self.submissions = Submissions(self.cases, models)

    def study(self, id: str) -> Study:
        """The study with this id, with this path, or whose file has this name without its suffix."""
        return self.catalogue.study(id)

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: Json) -> str:
        if label_tag != FINAL:
            raise UserError(f"Labels are kept under the tag '{FINAL}' only.")
        study = self.study(image_id)
        file = Path(label_filename)
        segments = read_segment_names(label_info.get("label_info"), self.submissions.columns)
        params = segments | label_info | read_label_file(file)
        has_label = bool(without_nulls(entered(params, self.cases.targets)))
        is_from_a_viewer = is_mask(file) and "label_info" in label_info
        if is_mask(file) and not has_label and not is_from_a_viewer:
            raise UserError(
                f"The label has no {' or '.join(dict.fromkeys(self.cases.targets))}. Masks are not trained on: send "
                "the values as a .json file, or a report as a .txt file."
            )
        if has_label or not is_from_a_viewer:
            self.submissions.save_label(study, params)
        if is_from_a_viewer:
            self.submissions.save_mask(study, file, params)
        return study.id

    def remove_label(self, label_id: str, label_tag: str) -> None:
        if label_tag == FINAL:
            self.submissions.withdraw(self.study(label_id), Sender(), self.cases.targets)

    def add_image(self, image_id: str, image_filename: str, image_info: Json) -> str:
        upload = Path(image_filename)
        target = uploads.place_for(upload, image_id, self.catalogue.folder)
        info = self.submissions.checked_values(image_info)
        if not target.exists():
            uploads.require_readable(upload)
            if image_info.get("keep_refused") is not True:
                models = chosen_models(self.models, image_info)
                uploads.require_answerable(upload, str(info.get("side") or ""), models)
            uploads.copy_upload(upload, target)
            self.catalogue.add(image_study(target, self.catalogue.folder))
        study = self.study(target.name)
        if info:
            with self.labels.editing(study.id) as record:
                self.labels.write(replace(record, info=record.info | info))
        return study.id

    def update_image_info(self, image_id: str, info: Json) -> None:
        self.submissions.save_values(self.study(image_id), info)

    def get_image_info(self, image_id: str) -> Json:
        study = self.study(image_id)
        values = self.cases.values(study, self.cases.usual_side(study))
        del values["image"]
        values["subject"] = self.cases.person(study) or None
        file = viewer_file(study.image) if study.image else None
        converted_name = f"{Path(study.image).name}.nii.gz" if study.image else study.id
        return {
            "name": file.name if file else converted_name,
            "path": str(file or ""),  # 3D Slicer opens this if it exists on its own machine, and otherwise downloads
            "values": values,
            "listed": bool(study.row),
            "revision": self.labels.record(study.id).revision,
        }

    def get_image_uri(self, image_id: str) -> str:
        """The study's file. A DICOM series or an Analyze pair is converted, since a viewer downloads one file."""
        image = self.study(image_id).image
        if not image:
            return ""
        if file := viewer_file(image):
            return str(file)
        converted = self.scratch / f"{fingerprint(image)[:12]}.nii.gz"
        write_as_nifti(converted, image)
        return str(converted)

    def get_image(self, image_id: str, params: Json | None = None) -> bytes:
        return Path(self.get_image_uri(image_id)).read_bytes()

    def list_images(self) -> list[str]:
        return list(self.catalogue.current())

    def get_labeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return sorted(self.cases.labelled_ids())

    def get_unlabeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        """The studies without a label. Rows without an image count only if a model needs none."""
        studies = self.catalogue.current()
        labelled = self.cases.labelled_ids()
        need_images = all(model.uses_images for model in self.models)
        return [id for id, study in studies.items() if id not in labelled and (study.image or not need_images)]

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        study = self.study(image_id)
        return {FINAL: study.id} if self.cases.readings(study) else {}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        """The file of the study's whole history, or under the tag "mask" the last mask that a viewer sent."""
        record = self.labels.record(self.study(label_id).id)
        masks = [entry.values["file"] for entry in record.entries if entry.kind == "mask"]
        if label_tag == MASK and masks:
            return str(self.labels.folder / str(masks[-1]))
        return str(self.labels.file(record.id)) if label_tag == FINAL and record.entries else ""

    def get_label(self, label_id: str, label_tag: str, params: Json | None = None) -> bytes:
        return json.dumps(self.get_label_info(label_id, label_tag)).encode()

    def get_label_info(self, label_id: str, label_tag: str) -> Json:
        """The latest standing label, with its `reader` and time, and the study's `history` and `revision`."""
        study = self.study(label_id)
        readings = list(self.cases.readings(study).values())
        if label_tag != FINAL or not readings:
            return {}
        latest = readings[-1]
        record = self.labels.record(study.id)
        return latest.values | {
            "side": latest.side or None,
            "reader": latest.reader,
            "submitted_at": latest.time,
            "revision": record.revision,
            "history": [entry.to_json() for entry in record.entries],
        }

    def datalist(self) -> list[Json]:
        studies = self.catalogue.studies
        return [{"image": studies[id].image, "label": str(self.labels.file(id))} for id in self.get_labeled_images()]

    def refresh(self) -> None:
        self.catalogue.refresh()

    def status(self) -> Json:
        done = len(self.cases.labelled_ids())
        return {"total": len(self.catalogue.studies), "completed": done, "label_tags": {FINAL: done}}

    def json(self) -> Json:
        ids = self.list_images()
        labelled = self.cases.labelled_ids()
        label = {FINAL: {"ext": ".json", "info": {}}}
        objects = {
            id: {"image": {"ext": "", "info": {"name": id}}, "labels": label if id in labelled else {}} for id in ids
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def name(self) -> str:
        return self.catalogue.folder.name

    def description(self) -> str:
        return "Studies to grade or report"

    def update_label_info(self, label_id: str, label_tag: str, info: Json) -> NoReturn:
        raise HTTPException(405, "A label is not edited in place. Submit it again.")

    def _refuse(self, *arguments: object) -> NoReturn:
        raise HTTPException(405, "This server does not rename, pack or delete studies. Do that in the folder itself.")

    set_name = _refuse
    set_description = _refuse
    remove_image = _refuse
    get_dataset_archive = _refuse
