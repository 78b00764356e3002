"""A 3D scan in RAS order, and its place on a standard grid."""

from pathlib import Path

import numpy as np

from monai_climat.data.images.dicom_series import read_series
from monai_climat.data.images.files import file_kind, open_nifti, probe_image, reading, series_files
from monai_climat.errors import UserError

MILLIMETRES = {"meter": 1000.0, "micron": 0.001}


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
        if kind == "nifti":
            values, affine = _read_nifti(path)
        elif probe_image(path).spatial_dims == 3:
            values, affine = read_series(path, series_files(path) if kind == "folder" else [path])
        else:
            raise UserError(f"{path}: is a 2D image, not a volume. Give NIfTI, Analyze or a DICOM series' folder.")
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise UserError(f"{path}: its header gives no usable voxel size and orientation. Convert the scan again.")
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


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image = open_nifti(path)
    unit = image.header.get_xyzt_units()[0] if hasattr(image.header, "get_xyzt_units") else "mm"
    affine = image.affine.copy()
    affine[:3] *= MILLIMETRES.get(unit, 1.0)
    return image.get_fdata(dtype=np.float32).reshape(image.shape[:3]), affine
