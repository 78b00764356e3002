"""A 3D scan in RAS order, and its place on a standard grid."""

from pathlib import Path

import numpy as np

from monai_climat.data.images.dicom_series import read_series
from monai_climat.data.images.files import file_kind, open_nifti, reading, series_files, spatial_dims
from monai_climat.errors import UserError

UNITS = {1: ("metres", 1000.0), 3: ("micrometres", 0.001)}  # by NIfTI's code; any other is read as mm
SMALLEST_VOXEL_MM = 0.01
LARGEST_VOXEL_MM = 100


def read_volume(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """Read NIfTI, Analyze, a multi-frame DICOM or a series folder, without resampling.

    Returns float32 values in the scan's own units, with the axes running to the right, anterior and superior, and
    the affine from voxels to RAS millimetres. A voxel that is not a number becomes 0, as outside a mask.
    """
    return to_ras(*read_stored_volume(path))


def read_stored_volume(path: str | Path) -> tuple[np.ndarray, np.ndarray]:
    """As `read_volume`, but with the axes as the file stores them."""
    path = Path(path)
    with reading(path):
        kind = file_kind(path)
        if spatial_dims(path) == 2:
            raise UserError(
                f"{path}: is a 2D image or a single slice, not a volume. "
                "Give NIfTI, Analyze or the folder of a whole DICOM series."
            )
        if kind == "nifti":
            affine = nifti_affine(path)
            image = open_nifti(path)
            values = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
        else:
            values, affine = read_series(path, series_files(path) if kind == "folder" else [path])
    _require_usable(path, affine)
    values[~np.isfinite(values)] = 0
    return values, affine


def to_ras(values: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Swap and reverse a volume's axes so that they run to the right, anterior and superior. Also gives its affine."""
    from nibabel import orientations

    order = orientations.io_orientation(affine)
    turned = np.ascontiguousarray(orientations.apply_orientation(values, order))
    return turned, affine @ orientations.inv_ornt_aff(order, values.shape)


def normalise(values: np.ndarray) -> np.ndarray:
    """Map to 0..1 from the 1st percentile of all voxels to the 99.5th of those brighter than the mean.

    Scale and offset make no difference, and the amount of air around the body makes little.
    """
    body = values[values > values.mean(dtype=np.float64)]
    low = np.percentile(values, 1)
    high = np.percentile(body, 99.5) if body.size else low
    return ((values - low) / (high - low if high > low else 1)).clip(0, 1).astype(np.float32, copy=False)


def resample(values: np.ndarray, affine: np.ndarray, *, spacing: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate linearly onto a RAS cube around the middle of the scan, with 0 beyond it. Also gives its affine."""
    from scipy import ndimage

    middle = affine @ [*(np.array(values.shape) - 1) / 2, 1]
    target = np.diag([spacing, spacing, spacing, 1.0])
    target[:3, 3] = middle[:3] - spacing * (size - 1) / 2
    shrink = spacing / np.linalg.norm(affine[:3, :3], axis=0)
    if (shrink > 1.25).any():
        values = ndimage.gaussian_filter(values, np.maximum(shrink - 1, 0) / 2)
    to_source = np.linalg.solve(affine, target)
    return ndimage.affine_transform(values, to_source, output_shape=(size,) * 3, order=1, mode="grid-constant"), target


def nifti_affine(path: Path) -> np.ndarray:
    """The affine of a NIfTI or Analyze volume, in mm. A header that contradicts itself is refused."""
    image = open_nifti(path)
    affine = image.affine.copy()
    unit = "mm"
    if hasattr(image.header, "get_qform"):
        unit, millimetres = UNITS.get(int(image.header["xyzt_units"]) % 8, ("mm", 1.0))
        affine[:3] *= millimetres
        has_both_forms = image.header["qform_code"] > 0 and image.header["sform_code"] > 0
        if has_both_forms and np.linalg.det(image.header.get_qform()) * np.linalg.det(affine) < 0:
            raise UserError(
                f"{path}: its qform and its sform mirror each other, so left and right are unknown. "
                "Convert the scan again, or copy the right one over the other."
            )
    _require_usable(path, affine)
    sides = np.linalg.norm(affine[:3, :3], axis=0)
    if sides.min() < SMALLEST_VOXEL_MM or sides.max() > LARGEST_VOXEL_MM:
        size = " x ".join(f"{side:g}" for side in np.linalg.norm(image.affine[:3, :3], axis=0))
        raise UserError(f"{path}: its header gives voxels of {size} {unit}. Correct the header's spatial units.")
    return affine


def _require_usable(path: Path, affine: np.ndarray) -> None:
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise UserError(f"{path}: its header gives no usable voxel size and orientation. Convert the scan again.")
