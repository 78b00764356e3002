"""What the predictors of both tasks share: a trained bundle's network, and its guards on people and images."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from monai_climat.apps.config import Config
from monai_climat.apps.trained_bundle import find_bundle, load_arrays, trained_network
from monai_climat.data.cohort.people import PeopleRecord
from monai_climat.data.cohort.visits import Cohort
from monai_climat.data.images.cache import CachedImages
from monai_climat.data.images.profile import ImageProfile
from monai_climat.data.problems import Problem, at_rows
from monai_climat.data.tables.table import write_table
from monai_climat.engines.device import choose_device
from monai_climat.errors import UserError
from monai_climat.files import read_json


class TrainedModel:
    """A trained bundle of the subclass's `kind`, opened from its evaluate or inference config."""

    kind: str

    def __init__(self, config: Config) -> None:
        self.bundle, kind = find_bundle(config.folder.parent)
        if kind != self.kind:
            raise UserError(f"{self.bundle} is a {kind} bundle. Give a {self.kind} bundle.")
        self.config, self.network, self.preprocessing = config, trained_network(config), config["preprocessing"]
        profile = load_arrays(self.bundle / "models/images.npz")
        self.profile = ImageProfile.from_arrays(profile["profile"]) if profile else None

    @classmethod
    def load(cls, bundle: str | Path, *, device: Any = "auto", precision: str = "auto") -> Self:
        config = Config.read(find_bundle(bundle)[0] / "configs/inference.json")
        return cls(config.fork(device=choose_device(device), precision=precision))

    @cached_property
    def people(self) -> list[PeopleRecord]:
        return [PeopleRecord.from_dict(record) for record in read_json(self.bundle / "models/people.json")]

    @cached_property
    def digest(self) -> str:
        with (self.bundle / "models/model.pt").open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def refuse_known_people(self, cohort: Cohort, images: CachedImages) -> None:
        """Stop before scoring anyone whom the model has seen."""
        for record in self.people:
            if seen := record.overlap(cohort, images=images.digests):
                raise UserError(
                    f"{cohort.name} holds some {len(seen)} of the people whom this model was trained or calibrated on, "
                    f"such as '{seen[0]}', so its scores would be too good. Remove those in the run's split.csv."
                )

    def odd_images(self, name: str, rows: pd.DataFrame, images: CachedImages, *, fatal: bool) -> list[Problem]:
        """A problem for each row whose image is of another kind than those of training."""
        profile = self.profile
        odd = [at for at in np.flatnonzero(images.present).tolist() if profile and profile.unlike(images.read([at])[0])]
        message = "this is unlike the images that the model was trained on."
        remedy = "Check that it is the same kind of image, of the same part of the body."
        return at_rows(name, rows.iloc[odd], "image", message, remedy, fatal=fatal)


def report_unanswered(path: Path, failed: Sequence[Problem]) -> None:
    """List the rows that inference could not answer and, if there are any, end with an error."""
    path.unlink(missing_ok=True)
    if failed:
        reasons = [(p.row, p.column, p.value, f"{p.message} {p.remedy}".strip()) for p in failed]
        table = pd.DataFrame(reasons, columns=["row", "column", "value", "reason"]).sort_values("row")
        write_table(table, path)
        raise UserError(f"{table['row'].nunique():,} row(s) were not answered; {path} lists them. {failed[0]}")


def data_format(kind: str, form: str, names: Sequence[str], shape: Sequence[int], span: list[int]) -> dict[str, Any]:
    """One input or output in the metadata's `network_data_format`."""
    return {
        "type": kind,
        "format": form,
        "modality": "n/a",
        "num_channels": len(names),
        "spatial_shape": list(shape),
        "dtype": "float32",
        "value_range": span,
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(names)},
    }
