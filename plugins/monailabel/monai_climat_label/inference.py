"""The two inference tasks of a bundle: its answer, and the same answer with a mask for the viewers."""

import uuid

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from monai_climat.errors import UserError
from monai_climat_label.datastore import StudyStore
from monai_climat_label.masks import write_mask
from monai_climat_label.model import Heat, Model, predicting
from monai_climat_label.pictures import encode_overlay
from monai_climat_label.studies import Study, inside
from monai_climat_label.values import Json, Values, entered

NO_STUDY = "-"
NOTICE = "Research software, not a medical device."


class Inference(InferTask):
    """3D Slicer and OHIF list only segmentation models, so with `masked` the task is one."""

    def __init__(self, model: Model, store: StudyStore, *, masked: bool) -> None:
        self.model = model
        self.store = store
        self.masked = masked
        what = "Forecasts grades" if model.kind == "forecast" else "Drafts a report"
        if masked:
            what += ", and marks where the network looked"
        super().__init__(
            type=InferType.SEGMENTATION if masked else InferType.CLASSIFICATION,
            labels={model.mask_name: 1} if masked else [],
            dimension=model.spatial_dims,
            description=f"{what}. {NOTICE}",
            config=self._options(),
        )

    def _options(self) -> Json:
        """The table of options that a viewer shows. A list is a choice, whose first item is the default."""
        options: Json = {"side": ["", "L", "R"]} if self.model.has_sides else {}
        options |= {field.name: ["", *field.choices] if field.choices else "" for field in self.model.fields}
        if self.masked and self.model.horizons:
            options["horizon"] = [f"{horizon:g}" for horizon in self.model.horizons]
        return options

    def info(self) -> Json:
        return super().info() | ({} if self.masked else {"form": self.model.describe()})

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: Json) -> tuple[str | None, Json]:
        model = self.model
        study = self._study(request["image"])
        visits = self.store.cases.visits(study, entered(request, ["subject", "side", *model.columns]))
        # A field that the client shows empty is known to be missing; one that it never mentions is a mistake.
        mentioned: Values = {name.strip().lower(): None for name in request}
        visits[-1] = mentioned | visits[-1]
        with predicting() as warnings:
            identity = model.identity()
            answer = model.answer(visits, request, explain=self.masked or request.get("explain") is True)
        result = answer.result | {"model": identity, "fine_tuned": identity["fine_tuned"]}
        result["warnings"] = [model.wording.plain(warning) for warning in warnings]
        if not self.masked:
            if answer.heat:
                result["overlay"] = encode_overlay(*self._map(study, answer.heat, upright=True))
            return None, result
        if not answer.heat:
            raise UserError(f"There is no map, for lack of an image or of attention. Use '{model.name}'.")
        file = self.store.scratch / f"{model.mask_name}-{uuid.uuid4().hex}.nii.gz"
        write_mask(file, study.image, *self._map(study, answer.heat, upright=False))
        return str(file), result | {"label_names": self.labels}

    def _map(self, study: Study, heat: list[Heat], *, upright: bool) -> tuple[np.ndarray, np.ndarray]:
        """The maps of all sides as one, and its affine."""
        maps = [self.model.on_original(study.image, one, upright=upright) for one in heat]
        return np.max([values for values, _ in maps], axis=0), maps[0][1]

    def _study(self, image: object) -> Study:
        if not isinstance(image, str) or not image:
            raise UserError(f"No study was given. Give a study's id as 'image', upload a file, or give '{NO_STUDY}'.")
        # These ids are no file's name, so no study's labels are ever taken for theirs.
        if image == NO_STUDY:
            return Study("/new case")
        if "\0" not in image and inside(image, self.store.scratch):
            return Study("/upload", image)
        return self.store.study(image)
