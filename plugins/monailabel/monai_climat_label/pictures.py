"""Images and maps as the page draws them: arrays [slices, rows, columns], in the orientation that radiologists use."""

import base64
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel import affines, orientations
from skimage.transform import resize

from monai_climat.data.images.files import probe_image
from monai_climat.data.images.radiograph import read_radiograph
from monai_climat.data.images.volume import read_volume
from monai_climat_label.values import Json

LONGEST_OVERLAY_SIDE = {2: 256, 3: 48}
BRIGHTEST = 65535


@dataclass(frozen=True)
class Picture:
    """An image at its full resolution.

    Attributes:
        values: little-endian uint16 [slices, rows, columns, channels]. A radiograph is one slice.
        spacing: the distances between slices, rows and columns, in any one unit.
    """

    values: np.ndarray
    spacing: tuple[float, ...]

    def header(self) -> Json:
        """What the page needs to read the bytes."""
        return {"shape": self.values.shape[:3], "channels": self.values.shape[3], "spacing": self.spacing}


def read_picture(path: str) -> Picture:
    """Read an image with the readers that the models use."""
    info = probe_image(Path(path))
    if info.spatial_dims == 2:
        radiograph = read_radiograph(path, colour=info.colour)
        return Picture(_as_uint16(np.moveaxis(radiograph.pixels, 0, -1)[None]), (1, *(radiograph.spacing or (1, 1))))
    values, affine = read_volume(path)
    values = (values - values.min()) / (np.ptp(values) or 1)
    return Picture(_as_uint16(_as_shown(values)[..., None]), tuple(affines.voxel_sizes(affine)[::-1].tolist()))


def encode_overlay(values: np.ndarray, affine: np.ndarray) -> Json:
    """A map in 0..1 over a whole image, made small, as its `shape` and its 8-bit `values` in base64."""
    scale = min(1, LONGEST_OVERLAY_SIDE[values.ndim] / max(values.shape))
    small = resize(values, [max(1, round(scale * length)) for length in values.shape], order=1, anti_aliasing=False)
    if small.ndim == 2:
        small = small[None]
    else:
        small = _as_shown(orientations.apply_orientation(small, orientations.io_orientation(affine)))
    levels = np.rint(255 * small.clip(0, 1)).astype(np.uint8)
    return {"shape": levels.shape, "values": base64.b64encode(levels.tobytes()).decode(), "is_even": not levels.any()}


def _as_shown(ras: np.ndarray) -> np.ndarray:
    """Slices from the top of the head down, with the front at the top and the person's right on the left."""
    return ras[::-1, ::-1, ::-1].T


def _as_uint16(values: np.ndarray) -> np.ndarray:
    return np.rint(BRIGHTEST * values).astype("<u2", order="C")
