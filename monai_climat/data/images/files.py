"""What kind of image a path holds, told from its content and its header, without decoding the pixels."""

import math
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from monai_climat.errors import UserError
from monai_climat.limits import MAX_PIXELS, MAX_VOXELS

PICTURE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "JPEG2000", "WEBP", "GIF", "PPM")
NIFTI_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz")
COLOUR_SAMPLE = 64
EXIF_ORIENTATION, QUARTER_TURNS = 0x0112, (5, 6, 7, 8)

# MAX_PIXELS takes the place of this warning, which comes a little below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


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
        kind = file_kind(path)
        if kind == "nifti":
            return ImageInfo(3, False, tuple(open_nifti(path).shape[:3]))
        if kind == "folder":
            files = series_files(path)
            frames, rows, columns = dicom_shape(path, open_dicom(files[0], pixels=False))
            return ImageInfo(3, False, (columns, rows, frames * len(files)))
        if kind == "dicom":
            header = open_dicom(path, pixels=False)
            frames, rows, columns = dicom_shape(path, header)
            if frames > 1:
                return ImageInfo(3, False, (columns, rows, frames))
            grey = header.PhotometricInterpretation.startswith("MONOCHROME")
            return ImageInfo(2, not grey and _has_colour(dicom_rgb(open_dicom(path, pixels=True))), (rows, columns))
        with open_picture(path) as picture:
            # The base class's getexif does not decode a PNG, and a TIFF's size is already upright.
            turned = picture.format != "TIFF" and Image.Image.getexif(picture).get(EXIF_ORIENTATION) in QUARTER_TURNS
            shape = picture.size if turned else picture.size[::-1]
            if Image.getmodebase(picture.mode) == "L":
                return ImageInfo(2, False, shape)
            picture.draft("RGB", (COLOUR_SAMPLE, COLOUR_SAMPLE))
            return ImageInfo(2, _has_colour(np.asarray(picture.convert("RGBA"))[..., :3]), shape)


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
    """The DICOM files directly in a folder. Indexes and notes beside them are not slices."""
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.is_file()
        and not file.name.startswith((".", "DICOMDIR"))
        and (file.suffix.lower() == ".dcm" or file_kind(file) == "dicom")
    ]
    if not files:
        raise UserError(f"{folder}: this folder holds no DICOM slices. Give an image file, or the folder of a series.")
    return files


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
        if head[128:132] != b"DICM" or b"1.2.840.10008.1.2.1.99" not in head:
            return
        file.seek(144 + int.from_bytes(head[140:144], "little"))  # past the file's meta information
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while piece := file.read(2**14):
            size += len(inflater.decompress(piece))
            if size > 4 * MAX_PIXELS:
                raise UserError(f"{path}: unpacks to over {4 * MAX_PIXELS:,} bytes, the limit. Export it smaller.")


def open_dicom(path: Path, *, pixels: bool) -> Any:
    """Read a DICOM dataset, with or without its pixel data."""
    import pydicom

    _refuse_large_deflated(path)
    dataset = pydicom.dcmread(path, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        syntax = pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    if not dataset.get("Rows") or not dataset.get("Columns"):
        raise UserError(f"{path}: this DICOM file is cut short or holds no image. Copy or export it again.")
    if pixels and dataset.file_meta.TransferSyntaxUID in pydicom.uid.JPEGLSTransferSyntaxes:
        # GDCM can abort on a damaged JPEG-LS stream, and both decoders stall on one without its end marker.
        if b"\xff\xd9" not in dataset.PixelData:
            raise EOFError("the compressed pixels are cut short")
        dataset.pixel_array_options(decoding_plugin="pyjpegls")
    return dataset


def dicom_shape(path: Path, header: Any) -> tuple[int, int, int]:
    """Frames, rows and columns, within the limits."""
    shape = (int(header.get("NumberOfFrames") or 1), int(header.Rows), int(header.Columns))
    require_within_limit(path, shape if shape[0] > 1 else shape[1:])
    return shape


def dicom_rgb(dataset: Any) -> np.ndarray:
    """The [rows, columns, 3] of a DICOM image that is not monochrome."""
    from pydicom.pixels import apply_color_lut

    stored = dataset.pixel_array
    return stored if stored.ndim == 3 else apply_color_lut(stored, dataset)[..., :3]


def open_nifti(path: Path) -> Any:
    """Open a NIfTI or Analyze file lazily, if it is one volume within the limit on voxels."""
    import nibabel

    image = nibabel.load(path, mmap=False)
    if len(image.shape) < 3 or min(image.shape[:3]) < 2:
        raise UserError(f"{path}: its shape is {image.shape}, a single slice. Give a volume, or a PNG or DICOM image.")
    if (frames := math.prod(image.shape[3:])) != 1:
        raise UserError(f"{path}: holds {frames} frames (shape {image.shape}). Average them into one volume.")
    require_within_limit(path, image.shape[:3])
    return image


def require_within_limit(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse a 2D or 3D shape that is too large, before any memory is spent on it."""
    limit, unit = (MAX_PIXELS, "pixels") if len(shape) == 2 else (MAX_VOXELS, "voxels")
    if math.prod(map(int, shape)) > limit:
        size = " x ".join(map(str, shape))
        raise UserError(f"{path}: {size} is more than the limit of {limit:,} {unit}. Scale it down.")


def _has_colour(rgb: np.ndarray) -> bool:
    """Whether more than a twentieth of an image is visibly coloured, which a coloured marker is not."""
    step = max(1, min(rgb.shape[:2]) // COLOUR_SAMPLE)
    sample = rgb[::step, ::step]
    return bool((np.ptp(sample, axis=2) > sample.max() / 20).mean() > 1 / 20)
