"""Adding an uploaded image to the studies folder. One that is refused leaves nothing behind."""

import filecmp
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from fastapi import HTTPException

from monai_climat.data.images.files import file_kind, spatial_dims
from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.data.images.volume import read_volume
from monai_climat.data.problems import Problem, raise_problems
from monai_climat.errors import UserError
from monai_climat.files import atomic
from monai_climat_label.catalogue import file_name
from monai_climat_label.model import Model
from monai_climat_label.studies import SUFFIXES, inside, read_header

MAX_NAME_BYTES = 200


def place_for(upload: Path, name: str, folder: Path) -> Path:
    """The file in `folder` for an upload called `name`. If that file exists, it holds the same image."""
    fallback = ".dcm" if file_kind(upload) == "dicom" else ".png"  # pictures are read by their content
    suffix = next((suffix for suffix in SUFFIXES if upload.name.lower().endswith(suffix)), fallback)
    name = file_name(name if name.lower().endswith(suffix) else name + suffix)
    is_plain = name.isprintable() and not name.startswith(".") and not set(name) & set("/\\")
    if not is_plain or len(name.encode()) > MAX_NAME_BYTES:
        raise UserError("An upload's name must be a short file name, with no folder and no dot at its start.")
    target = folder / name
    is_same = inside(target, folder) and target.is_file() and filecmp.cmp(upload, target, shallow=False)
    if os.path.lexists(target) and not is_same:
        raise HTTPException(409, f"Another image is already named '{name}'. Upload this one under a new name.")
    return target


def require_readable(upload: Path) -> None:
    """Decode an image in full, since damage may lie beyond its header."""
    if spatial_dims(upload) == 2:
        read_radiograph(upload)
    else:
        read_volume(upload)


def require_answerable(upload: Path, side: str, models: Sequence[Model]) -> None:
    """Refuse an image that none of the models which read images would answer."""
    side = side or read_header(upload).side
    reasons = {}
    for model in models:
        if model.uses_images:
            reasons[model.name] = model.image_refusal(str(upload), side)
            if not reasons[model.name]:
                return
    raise_problems(
        Problem(upload.name, column="image", message=f"The model {name} refuses this image. {reason}")
        for name, reason in reasons.items()
    )


def copy_upload(upload: Path, target: Path) -> None:
    """Copy an upload into place whole, and never over a file that has appeared there meanwhile."""
    with atomic(target) as partial:
        shutil.copyfile(upload, partial)
        place_for(upload, target.name, target.parent)
