"""What kind of image a path holds, told from its content and its header, without decoding the pixels."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from monai_climat.data.images.dicom import is_monochrome, stored_pixels
from monai_climat.errors import UserError
from monai_climat.limits import MAX_PIXELS, MAX_VOXELS

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage
    from pydicom import Dataset

PICTURE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "JPEG2000", "WEBP", "GIF", "PPM")
NIFTI_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz")
COLOUR_SAMPLE = 64
EXIF_ORIENTATION = 0x0112
QUARTER_TURNS = (5, 6, 7, 8)
DEFLATED = b"1.2.840.10008.1.2.1.99"
# The SOP classes of DICOM files that accompany images, by how their UIDs begin.
NOT_IMAGES = {
    b"1.2.840.10008.1.3.10": "an index of DICOM files (DICOMDIR)",
    b"1.2.840.10008.5.1.4.1.1.88.": "a DICOM report",
    b"1.2.840.10008.5.1.4.1.1.104.": "a DICOM document",
    b"1.2.840.10008.5.1.4.1.1.11.": "a DICOM presentation state",
}


@dataclass(frozen=True)
class ImageInfo:
    """`shape` is (rows, columns) or a volume's stored axes. A grey image stored as RGB is not `colour`."""

    spatial_dims: int
    colour: bool
    shape: tuple[int, ...]


def probe_image(path: str | Path) -> ImageInfo:
    """Describe an image file or a DICOM series folder. Only a file that might be in colour is decoded.

    Damage beyond the header shows when the image is read.
    """
    path = Path(path)
    with reading(path):
        path = single_file(path)
        kind = file_kind(path)
        if kind == "nifti":
            shape = open_nifti(path).shape[:3]
            return ImageInfo(3, False, shape) if spatial_dims(path) == 3 else ImageInfo(2, False, shape[1::-1])
        if kind == "folder":
            files = series_files(path)
            frames, rows, columns = dicom_shape(path, open_dicom(files[0], pixels=False))
            return ImageInfo(3, False, (columns, rows, frames * len(files)))
        if kind == "dicom":
            header = open_dicom(path, pixels=False)
            frames, rows, columns = dicom_shape(path, header)
            if frames > 1:
                return ImageInfo(3, False, (columns, rows, frames))
            colour = not is_monochrome(header) and _has_colour(stored_pixels(open_dicom(path, pixels=True)))
            return ImageInfo(2, colour, (rows, columns))
        with open_picture(path) as picture:
            # The base class's getexif does not decode a PNG, and a TIFF's size is already upright.
            turned = picture.format != "TIFF" and Image.Image.getexif(picture).get(EXIF_ORIENTATION) in QUARTER_TURNS
            shape = picture.size if turned else picture.size[::-1]
            if Image.getmodebase(picture.mode) == "L":
                return ImageInfo(2, False, shape)
            picture.draft("RGB", (COLOUR_SAMPLE, COLOUR_SAMPLE))
            return ImageInfo(2, _has_colour(np.asarray(picture.convert("RGBA"))[..., :3]), shape)


def spatial_dims(path: Path) -> int:
    """2 or 3, from the header alone."""
    with reading(path):
        path = single_file(path)
        kind = file_kind(path)
        if kind == "picture":
            open_picture(path).close()
            return 2
        if kind == "nifti":
            return 3 if math.prod(open_nifti(path).shape[2:]) > 1 else 2
        first = series_files(path)[0] if kind == "folder" else path
        frames, _, _ = dicom_shape(first, open_dicom(first, pixels=False))
        return 3 if kind == "folder" or frames > 1 else 2


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a decoder raises: on damaged input they raise errors of every type."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise UserError(f"{error.filename or path}: no such image. Correct the path, or restore the file.") from error
    except Exception as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise UserError(f"{path}: the image cannot be read ({reason}). Copy or export it again.") from error


def file_kind(path: Path) -> str:
    """One of "folder", "dicom", "nifti" and "picture"."""
    if path.is_dir():
        return "folder"
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] == b"DICM":
        return "dicom"
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        return "nifti"
    # Older archives leave out the preamble and begin with the first element, of group 2 or 8.
    return "dicom" if start[:2] in (b"\x02\x00", b"\x08\x00") else "picture"


def series_files(folder: Path) -> list[Path]:
    """The DICOM images in a folder, or in its only subfolder. Indexes, reports and notes beside them are left out."""
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "DICOMDIR")))
    files = [
        file
        for file in entries
        if file.is_file() and (file.suffix.lower() == ".dcm" or file_kind(file) == "dicom") and not not_an_image(file)
    ]
    subfolders = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
    if not files and len(subfolders) == 1:
        return series_files(subfolders[0])
    if not files:
        raise UserError(f"{folder}: this folder holds no DICOM slices. Give an image file, or the folder of a series.")
    return files


def single_file(path: Path) -> Path:
    """The file in a folder that holds one DICOM image, as exports of an examination do. Any other path as it is."""
    if path.is_dir() and len(files := series_files(path)) == 1:
        return files[0]
    return path


def not_an_image(path: Path) -> str:
    """What a DICOM file is if it is no image, such as "a DICOM report", else ""."""
    with path.open("rb") as file:
        meta = file.read(256)
    return next((name for uid, name in NOT_IMAGES.items() if uid in meta), "")


def open_picture(path: Path) -> ImageFile.ImageFile:
    """Open an everyday picture format lazily, within the limit on pixels."""
    try:
        picture = Image.open(path, formats=PICTURE_FORMATS)
    except Image.DecompressionBombError as error:
        raise UserError(f"{path}: more than the limit of {MAX_PIXELS:,} pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        raise UserError(
            f"{path}: not an image in a known format. Give DICOM, PNG, JPEG, TIFF, NIfTI or Analyze."
        ) from error
    picture.filename = ""  # or Pillow maps the file into memory, which scrambles a rotated TIFF
    try:
        require_within_limit(path, picture.size)
        # A camera's JPEG (MPO) may carry previews as further frames.
        if picture.format != "MPO" and getattr(picture, "is_animated", False):
            raise UserError(f"{path}: holds several frames. Save the one to use as a file of its own.")
    except Exception:
        picture.close()
        raise
    return picture


def _refuse_large_deflated(path: Path) -> None:
    """pydicom inflates a deflated file whole before its size can be read, so measure it first, piece by piece."""
    with path.open("rb") as file:
        head = file.read(1024)
        if head[128:132] != b"DICM" or DEFLATED not in head:
            return
        file.seek(144 + int.from_bytes(head[140:144], "little"))  # past the file's meta information
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        size = 0
        while piece := file.read(2**14):
            size += len(inflater.decompress(piece))
            if size > 4 * MAX_PIXELS:
                raise UserError(f"{path}: unpacks to over {4 * MAX_PIXELS:,} bytes, the limit. Export it smaller.")


def open_dicom(path: Path, *, pixels: bool) -> Dataset:
    """Read a DICOM dataset, with or without its pixel data."""
    import pydicom

    if other := not_an_image(path):
        raise UserError(f"{path}: is {other}, not an image. Give the image's own file, or the folder of a series.")
    _refuse_large_deflated(path)
    dataset = pydicom.dcmread(path, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        syntax = pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    if not dataset.get("Rows") or not dataset.get("Columns"):
        raise UserError(f"{path}: this DICOM file is cut short or holds no image. Copy or export it again.")
    return dataset


def dicom_shape(path: Path, header: Dataset) -> tuple[int, int, int]:
    """Frames, rows and columns, within the limits."""
    shape = (int(header.get("NumberOfFrames") or 1), int(header.Rows), int(header.Columns))
    require_within_limit(path, shape if shape[0] > 1 else shape[1:])
    return shape


def open_nifti(path: Path) -> SpatialImage:
    """Open a NIfTI or Analyze file lazily, if it is one volume or slice within the limit on voxels."""
    import nibabel

    image = nibabel.load(path, mmap=False)
    if (frames := math.prod(image.shape[3:])) != 1:
        raise UserError(f"{path}: holds {frames} frames (shape {image.shape}). Average them into one volume.")
    if len(image.shape) < 2 or min(image.shape[:2]) < 2:
        raise UserError(f"{path}: its shape is {image.shape}, a single slice. Give a volume, or a PNG or DICOM image.")
    require_within_limit(path, image.shape[:3] if math.prod(image.shape[2:]) > 1 else image.shape[:2])
    return image


def require_within_limit(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse a 2D or 3D shape that is too large, before any memory is spent on it."""
    limit = MAX_PIXELS if len(shape) == 2 else MAX_VOXELS
    unit = "pixels" if len(shape) == 2 else "voxels"
    if math.prod(map(int, shape)) > limit:
        size = " x ".join(map(str, shape))
        raise UserError(f"{path}: {size} is more than the limit of {limit:,} {unit}. Scale it down.")


def _has_colour(rgb: np.ndarray) -> bool:
    """Whether more than a twentieth of an image is visibly coloured, which a coloured marker is not."""
    step = max(1, min(rgb.shape[:2]) // COLOUR_SAMPLE)
    sample = rgb[::step, ::step]
    return bool((np.ptp(sample, axis=2) > sample.max() / 20).mean() > 1 / 20)
