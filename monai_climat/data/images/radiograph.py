"""A 2D image as a viewer shows it, whatever the file's format and encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from monai_climat.data.images import dicom
from monai_climat.data.images.compression import ZEROED_BLOCK, decode_jpeg
from monai_climat.data.images.files import (
    file_kind,
    open_dicom,
    open_nifti,
    open_picture,
    probe_image,
    reading,
    single_file,
    spatial_dims,
)
from monai_climat.data.images.greyscale import clip_outliers, displayed_values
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
        side: "L" or "R" if the file says that it shows that side, else "".
        to_stored: the matrix from a pixel's (row, column, 1) to its place in a DICOM or NIfTI file, which may store
            the image turned or mirrored.
    """

    pixels: np.ndarray
    spacing: tuple[float, float] | None = None
    side: str = ""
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
    A folder that holds one DICOM image stands for that image.
    """
    path = Path(path)
    with reading(path):
        path = single_file(path)
        kind = file_kind(path)
        if kind == "picture":
            return Radiograph(_as_pixels(path, _picture_values(path), colour))
        if spatial_dims(path) == 3:
            size = " x ".join(map(str, probe_image(path).shape))
            raise UserError(f"{path}: holds a volume or several frames ({size}). Give the file of a single 2D image.")
        return _read_dicom(path, colour) if kind == "dicom" else _read_nifti_slice(path, colour)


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


def _as_pixels(path: Path, values: np.ndarray, colour: bool) -> np.ndarray:
    """[rows, columns] or [rows, columns, 3] as [channels, rows, columns] in 0..1."""
    pixels = values.astype(np.float32, copy=False)
    if pixels.ndim == 3 and not colour:
        pixels = pixels @ LUMA
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise UserError(f"{path}: some pixels are not numbers. Export the image again.")
    pixels = stretch(pixels)
    if pixels.ndim == 3:
        return np.ascontiguousarray(pixels.transpose(2, 0, 1))
    return np.repeat(pixels[None], 3, axis=0) if colour else pixels[None]


def _read_dicom(path: Path, colour: bool) -> Radiograph:
    dataset = open_dicom(path, pixels=True)
    values = dicom.stored_pixels(dataset)
    if dicom.is_monochrome(dataset):
        values = displayed_values(values, dataset)
    image = Radiograph(_as_pixels(path, values, colour), dicom.pixel_spacing(dataset), dicom.laterality(path, dataset))
    return _upright(image, dicom.patient_orientation(dataset))


def _read_nifti_slice(path: Path, colour: bool) -> Radiograph:
    """A radiograph as 3D Slicer and other converters save it: one slice, columns first."""
    from nibabel import aff2axcodes

    nifti = open_nifti(path)
    values = nifti.get_fdata(dtype=np.float32).reshape(nifti.shape[:2]).T
    column_mm, row_mm = map(float, nifti.header.get_zooms()[:2])
    spacing = None if row_mm == column_mm == 1 else (row_mm, column_mm)
    # A film without a position in the patient is saved as an axial slice, with its bottom towards posterior.
    letters = str.maketrans("SI", "HF") if {"S", "I"} & {*aff2axcodes(nifti.affine)[:2]} else str.maketrans("AP", "HF")
    orientation = "".join(aff2axcodes(nifti.affine)[:2]).translate(letters)
    return _upright(Radiograph(_as_pixels(path, clip_outliers(values), colour), spacing), orientation)


def _upright(image: Radiograph, orientation: str) -> Radiograph:
    """Turn the head to the top and, in a frontal view, the patient's left to the right.

    `orientation` is the patient's directions towards the image's right and bottom, such as "LF". A lateral view is
    turned but never mirrored. An image without a direction towards the head or feet stays as it is.
    """
    if len({"H", "F"} & {*orientation}) != 1:
        return image
    pixels, spacing = image.pixels, image.spacing
    across = orientation[0]
    down = orientation[1]
    to_stored = np.eye(3, dtype=int)
    is_transposed = across in "HF"
    if is_transposed:
        across, down = down, across
        pixels = pixels.swapaxes(1, 2)
        spacing = spacing and (spacing[1], spacing[0])
        to_stored = to_stored[[1, 0, 2]]
    flip_rows = down == "H"
    flip_columns = across == "R" if across in "LR" else flip_rows != is_transposed
    for axis, flip in enumerate((flip_rows, flip_columns)):
        if flip:
            pixels = np.flip(pixels, axis + 1)
            to_stored[:, 2] += to_stored[:, axis] * (pixels.shape[axis + 1] - 1)
            to_stored[:, axis] *= -1
    return replace(image, pixels=np.ascontiguousarray(pixels), spacing=spacing, to_stored=to_stored)


def _picture_values(path: Path) -> np.ndarray:
    """[rows, columns] or [rows, columns, 3], at the file's full depth and without transparency."""
    with open_picture(path) as picture:
        if picture.format == "JPEG" and picture.mode != "CMYK" and ZEROED_BLOCK in (stream := path.read_bytes()):
            decode_jpeg(stream)  # Pillow would not notice the damage
        layouts = [tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in picture.tile]
        bands, _, depth = str(layouts[0][0] if layouts else "").partition(";")
        is_deep_colour = picture.mode in ("RGB", "RGBA") and depth in OTHER_BYTE_ORDER
        values = _upright_values(picture)
        # Pillow inverts a TIFF in which white is zero only if it has 8 bits or fewer.
        if values.itemsize > 1 and getattr(picture, "tag_v2", {}).get(TIFF_PHOTOMETRIC) == 0:
            values = -values.astype(np.float32)
    if is_deep_colour:
        low_bytes = "ARGB" if bands == "LA" else f"{bands};{OTHER_BYTE_ORDER[depth]}"
        with open_picture(path) as picture:
            tiles = zip(picture.tile, layouts, strict=True)
            picture.tile = [tile._replace(args=(low_bytes, *layout[1:])) for tile, layout in tiles]
            low = _upright_values(picture)
        values = values.astype(np.uint16) * 256 + (low[..., :1] if bands == "LA" else low)
    return values if values.itemsize == 1 else clip_outliers(values.astype(np.float32))


def _upright_values(picture: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode == "LA":
        return np.asarray(picture.getchannel("L"))
    if picture.mode == "RGB" or Image.getmodebase(picture.mode) == "L":
        return np.asarray(picture)
    return np.asarray(picture.convert("RGBA"))[..., :3]
