"""Heat maps as a segmentation on the study's own pixels, so that a viewer lays it over the right anatomy."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel import orientations
from scipy import ndimage

from monai_climat.data.images.files import file_kind, open_nifti
from monai_climat.data.images.radiograph import Radiograph, read_radiograph
from monai_climat.data.images.volume import read_volume
from monai_climat.data.knees.localiser import knees_on
from monai_climat.data.knees.regions import pixel_aspect
from monai_climat.transforms import PrepareImage
from monai_climat_label.model import Heat

LEVEL = 0.5  # of the way from a map's lowest value to its peak


def write_mask(path: Path, image: str, maps: Sequence[Heat], preprocessing: Any) -> None:
    """Write NIfTI in the space in which ITK, and so 3D Slicer, reads `image`.

    A preprocessing other than `PrepareImage` is taken to stretch the whole image over the network's input.
    """
    prepare = preprocessing if isinstance(preprocessing, PrepareImage) else None
    if len(maps[0].seen) == 3:
        values, affine = read_volume(image)
        linear = affine[:3, :3] / prepare.spacing if prepare else None
        mask = _paint(maps[0], values.shape, linear, (np.array(values.shape) - 1) / 2)
        result = nibabel.Nifti1Image(mask, affine)
        if file_kind(Path(image)) == "nifti":
            stored = orientations.io_orientation(open_nifti(Path(image)).affine)
            result = result.as_reoriented(orientations.ornt_transform(orientations.io_orientation(affine), stored))
    else:
        film = read_radiograph(image)
        mask = np.max([_paint(heat, film.pixels.shape[1:], *_placement(film, heat.side, prepare)) for heat in maps], 0)
        row_mm, column_mm = film.spacing or (1, 1)
        result = nibabel.Nifti1Image(mask.T[..., None], np.diag([-column_mm, -row_mm, 1, 1]))
    nibabel.save(result, path)


def _placement(film: Radiograph, side: str, prepare: PrepareImage | None) -> tuple[np.ndarray | None, np.ndarray]:
    """The map from offsets in the film to offsets in the prepared square, and where that square's centre lies."""
    shape = np.array(film.pixels.shape[1:])
    centre = (shape - 1) / 2
    if prepare is None:
        return None, centre
    true = np.diag([pixel_aspect(film), 1])
    linear = true * prepare.size / (true @ shape).max()
    if prepare.knee and (knee := knees_on(film, side, span=prepare.knee_span).get(side)):
        cos, sin = math.cos(math.radians(knee.angle)), math.sin(math.radians(knee.angle))
        linear = np.array([[cos, -sin], [sin, cos]]) @ true * prepare.size / knee.width
        centre = np.array([knee.y, knee.x]) - 0.5
    return np.diag([1, -1 if prepare.mirror_right and side == "R" else 1]) @ linear, centre


def _paint(heat: Heat, shape: tuple[int, ...], linear: np.ndarray | None, centre: np.ndarray) -> np.ndarray:
    grid, seen = heat.grid.astype(np.float32), np.array(heat.seen)
    fine = ndimage.zoom(grid, seen / grid.shape, order=1, mode="nearest", grid_mode=True)
    region = fine > fine.min() + LEVEL * np.ptp(fine) if np.ptp(grid) else np.zeros(fine.shape, bool)
    linear = np.diag(seen / shape) if linear is None else linear
    offset = (seen - 1) / 2 - linear @ centre
    return ndimage.affine_transform(region.astype(np.uint8), linear, offset, shape, order=0, mode="grid-constant")
