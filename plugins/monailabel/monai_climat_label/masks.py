"""Files for 3D Slicer: a map as a segmentation that lies on the study's own pixels, and a scan as one file."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
from PIL import ExifTags, Image

from monai_climat.data.images.files import file_kind, open_picture, single_file
from monai_climat.data.images.volume import read_volume
from monai_climat.files import atomic

LEVEL = 0.5  # of the way from a map's lowest value to its peak
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
ITK_SECONDS = 60
UNDO_EXIF = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def viewer_file(image: str) -> Path | None:
    """The one file that a viewer can download for an image. None for a DICOM series or an Analyze pair."""
    path = single_file(Path(image))
    return None if path.is_dir() or path.name.lower().endswith((".hdr", ".hdr.gz")) else path


def write_as_nifti(path: Path, image: str) -> None:
    """Write a scan as one NIfTI file."""
    with atomic(path, durable=False) as partial:
        _save(*read_volume(image), partial)


def write_mask(path: Path, image: str, values: np.ndarray, affine: np.ndarray) -> None:
    """Write the upper half of a map as NIfTI, in the space in which 3D Slicer shows `image`.

    Args:
        path: the file to write.
        image: the study's file or folder.
        values: the map in 0..1, on a radiograph's stored [rows, columns] or on a volume's own voxels.
        affine: for a volume, the matrix from those voxels to RAS millimetres.
    """
    mask = (values > LEVEL).astype(np.uint8)
    file = viewer_file(image)
    if mask.ndim == 2:
        file = file or Path(image)
        mask = _without_exif_turn(mask, file).T[..., None]
        affine = _itk_affine(file, mask.shape, LPS_TO_RAS)
    elif file and file_kind(file) == "nifti":
        affine = _itk_affine(file, mask.shape, affine)
    _save(mask, affine, path)


def _without_exif_turn(mask: np.ndarray, file: Path) -> np.ndarray:
    """Our readers turn a photograph as its EXIF tag says. ITK does not, except for some TIFF files."""
    if file_kind(file) != "picture":
        return mask
    with open_picture(file) as picture:
        orientation = picture.getexif().get(ExifTags.Base.Orientation) if picture.format != "TIFF" else None
    undo = UNDO_EXIF.get(orientation or 1)
    return mask if undo is None else np.asarray(Image.fromarray(mask).transpose(undo))


def _itk_affine(file: Path, shape: tuple[int, ...], default: np.ndarray) -> np.ndarray:
    """The RAS affine that ITK gives a file of this shape. For one that ITK cannot read, Slicer needs none."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("itk_geometry.py")), str(file)]
    outcome = subprocess.run(command, capture_output=True, timeout=ITK_SECONDS)
    if outcome.returncode:
        return default
    geometry = json.loads(outcome.stdout)
    dims = len(geometry["size"])
    spatial = min(dims, 3)
    if tuple(geometry["size"][:spatial]) != shape[:spatial]:
        return default
    axes = np.reshape(geometry["direction"], (dims, dims)) * geometry["spacing"]
    affine = np.eye(4)
    affine[:spatial, :spatial] = axes[:spatial, :spatial]
    affine[:spatial, 3] = geometry["origin"][:spatial]
    return LPS_TO_RAS @ affine


def _save(values: np.ndarray, affine: np.ndarray, path: Path) -> None:
    image = nibabel.Nifti1Image(values, affine)
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)
