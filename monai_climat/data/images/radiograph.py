"""A 2D image as a viewer shows it, whatever the file's format and encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from monai_climat.data.images.files import (
    dicom_rgb,
    dicom_shape,
    file_kind,
    open_dicom,
    open_picture,
    probe_image,
    reading,
)
from monai_climat.errors import UserError

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Pillow keeps the high byte of 16-bit colour. Decoded again in the other byte order, it keeps the low one.
OTHER_BYTE_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B"}
TIFF_PHOTOMETRIC = 262


@dataclass(frozen=True)
class Radiograph:
    """An upright 2D image.

    Attributes:
        pixels: float32 [channels, rows, columns] in 0..1.
        spacing: the mm between rows and between columns, if known.
        to_stored: the matrix from a pixel's (row, column, 1) to its place in a DICOM file that stores the image turned
            or mirrored.
    """

    pixels: np.ndarray
    spacing: tuple[float, float] | None = None
    to_stored: np.ndarray = field(default_factory=lambda: np.eye(3, dtype=int))

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The rows and columns of the image in its file."""
        return tuple((abs(self.to_stored[:2, :2]) @ self.pixels.shape[1:]).tolist())

    def stored_indices(self) -> np.ndarray:
        """[2, rows, columns]: the row and column that each pixel has in the file."""
        indices = np.indices(self.pixels.shape[1:])
        return np.tensordot(self.to_stored[:2, :2], indices, 1) + self.to_stored[:2, 2, None, None]


def read_radiograph(path: str | Path, *, colour: bool = False) -> Radiograph:
    """Read DICOM, PNG, JPEG, TIFF and the like: upright, bone bright, with one channel (three if `colour`).

    The darkest value becomes 0 and the brightest 1, because a file's bit depth does not say how much of it is used.
    """
    path = Path(path)
    with reading(path):
        kind = file_kind(path)
        if kind == "picture":
            values, spacing = _picture_values(path), None
        elif kind == "dicom" and dicom_shape(path, open_dicom(path, pixels=False))[0] == 1:
            dataset = open_dicom(path, pixels=True)
            values, spacing = _dicom_values(dataset), _dicom_spacing(dataset)
        else:
            size = " x ".join(map(str, probe_image(path).shape))
            raise UserError(f"{path}: holds a volume or several frames ({size}). Give a single 2D image.")
    pixels = values.astype(np.float32)
    if pixels.ndim == 3 and not colour:
        pixels = pixels @ LUMA
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise UserError(f"{path}: some pixels are not numbers. Export the image again.")
    pixels = stretch(pixels)
    if pixels.ndim == 3:
        return Radiograph(np.ascontiguousarray(pixels.transpose(2, 0, 1)), spacing)
    return Radiograph(np.repeat(pixels[None], 3, axis=0) if colour else pixels[None], spacing)


def stretch(pixels: np.ndarray, percentiles: Sequence[float] | None = None) -> np.ndarray:
    """Map the values between two percentiles (by default all of them) to 0..1. A uniform image becomes 0."""
    low, high = (pixels.min(), pixels.max()) if percentiles is None else np.percentile(pixels, percentiles)
    stretched = pixels - np.float32(low)
    stretched /= np.float32(high - low if high > low else 1)
    return stretched if percentiles is None else stretched.clip(0, 1, out=stretched)


def resize(plane: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resample one float32 channel, with antialiasing."""
    if plane.shape == (rows, columns):
        return plane
    return np.asarray(Image.fromarray(plane).resize((columns, rows), Image.Resampling.BICUBIC, reducing_gap=3))


def _picture_values(path: Path) -> np.ndarray:
    """[rows, columns] or [rows, columns, 3], at the file's full depth and without transparency."""
    with open_picture(path) as picture:
        layouts = [tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in picture.tile]
        bands, _, depth = str(layouts[0][0] if layouts else "").partition(";")
        deep = picture.mode in ("RGB", "RGBA") and depth in OTHER_BYTE_ORDER
        values = _upright_values(picture)
        # Pillow inverts a TIFF in which white is zero only if it has 8 bits or fewer.
        if values.itemsize > 1 and getattr(picture, "tag_v2", {}).get(TIFF_PHOTOMETRIC) == 0:
            values = -values.astype(np.float32)
    if not deep:
        return values
    low_bytes = "ARGB" if bands == "LA" else f"{bands};{OTHER_BYTE_ORDER[depth]}"
    with open_picture(path) as picture:
        tiles = zip(picture.tile, layouts, strict=True)
        picture.tile = [tile._replace(args=(low_bytes, *layout[1:])) for tile, layout in tiles]
        low = _upright_values(picture)
    return values.astype(np.uint16) * 256 + (low[..., :1] if bands == "LA" else low)


def _upright_values(picture: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode == "LA":
        return np.asarray(picture.getchannel("L"))
    if picture.mode == "RGB" or Image.getmodebase(picture.mode) == "L":
        return np.asarray(picture)
    return np.asarray(picture.convert("RGBA"))[..., :3]


def _dicom_values(dataset: Any) -> np.ndarray:
    """The standard's display pipeline: modality LUT, then VOI LUT or window, then polarity."""
    from pydicom.pixels import apply_modality_lut, apply_voi, apply_windowing

    if not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
        return dicom_rgb(dataset)
    values = apply_modality_lut(dataset.pixel_array, dataset)
    if dataset.get("VOILUTSequence"):
        values = apply_voi(np.rint(values).astype(np.int32), dataset)
    elif dataset.get("WindowCenter") is not None and np.ravel(dataset.get("WindowWidth") or 0)[0] >= 1:
        dataset.pop("RescaleSlope", None)  # pydicom would rescale the output, and a negative slope would invert it
        values = apply_windowing(values, dataset)
    values = values.astype(np.float32)
    # INVERSE normally accompanies MONOCHROME1, and the two then state the same single inversion.
    if dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        values = -values
    return values


def _dicom_spacing(dataset: Any) -> tuple[float, float] | None:
    for keyword in ("ImagerPixelSpacing", "PixelSpacing"):
        spacing = np.ravel(dataset.get(keyword) or 0).astype(float)
        if (spacing > 0).all() and np.isfinite(spacing).all():
            return float(spacing[0]), float(spacing[-1])
    return None
