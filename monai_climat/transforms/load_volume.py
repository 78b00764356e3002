"""Load a 3D scan onto a standard grid."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import Transform

from monai_climat.data.images import volume
from monai_climat.errors import UserError
from monai_climat.transforms.warp import AffineInverse, Data


class LoadVolume(Transform):
    """Load NIfTI, Analyze or a DICOM series as a float32 MetaTensor of 1 x size x size x size, in RAS.

    Intensities become ``clip((x - low) / (high - low), 0, 1)``, where `low` is the 1st percentile and `high` the
    99.5th of the voxels brighter than the mean, so the scan's units make no difference. Several frames, mixed series
    and a missing slice are refused. The result does not depend on itk being installed.

    Args:
        spacing: the voxel's side in mm. None keeps the scan's own voxels, only put in RAS order.
        size: the cube's side in voxels, around the middle of the scan. Not used when `spacing` is None.
        normalise: False keeps the scan's own units.

    Example:
        >>> volume = LoadVolume(spacing=1.5, size=160)("pet_series/")  # doctest: +SKIP
    """

    def __init__(self, *, spacing: float | None = 1.5, size: int = 160, normalise: bool = True) -> None:
        if size < 1 or (spacing is not None and spacing <= 0):
            raise UserError(f"A volume's size is {size} and its spacing {spacing}. Both must be above 0.")
        self.spacing = spacing
        self.size = size
        self.normalise = normalise

    def __call__(self, filename: str | Path) -> MetaTensor:
        stored, stored_affine = volume.read_stored_volume(filename)
        values, affine = volume.to_ras(stored, stored_affine)
        if self.normalise:
            values = volume.normalise(values)
        if self.spacing is not None:
            values, affine = volume.resample(values, affine, spacing=self.spacing, size=self.size)
        meta = {
            "affine": torch.from_numpy(affine),
            "filename_or_obj": str(filename),
            "original_affine": stored_affine,
            "original_channel_dim": 0,
            "space": "RAS",
            "spatial_shape": stored.shape,
        }
        return MetaTensor(torch.from_numpy(values[None]), meta=meta)


class LoadVolumed(AffineInverse):
    """The dictionary form of `LoadVolume`. Its inverse resamples a volume onto the file's own voxels.

    Args:
        keys: the paths to load.
        spacing: the voxel's side in mm. None keeps the scan's own voxels, only put in RAS order.
        size: the cube's side in voxels, around the middle of the scan.
        normalise: False keeps the scan's own units.
        allow_missing_keys: pass over a key that a case lacks.

    Example:
        >>> LoadVolumed("image", spacing=3, size=80)({"image": "pet.nii.gz"})["image"].shape  # doctest: +SKIP
        torch.Size([1, 80, 80, 80])
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        spacing: float | None = 1.5,
        size: int = 160,
        normalise: bool = True,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.load = LoadVolume(spacing=spacing, size=size, normalise=normalise)

    def __call__(self, data: Data) -> dict[Hashable, object]:
        result = dict(data)
        for key in self.key_iterator(data):
            image = self.load(str(data[key]))
            to_stored = np.linalg.solve(image.meta["original_affine"], image.affine.numpy())
            result[key] = self.record(image, image.meta["spatial_shape"], to_stored)
        return result
