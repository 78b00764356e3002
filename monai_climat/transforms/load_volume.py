"""Load a 3D scan onto a standard grid."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from monai_climat.data.images import volume
from monai_climat.errors import UserError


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
        values, affine = volume.read_volume(filename)
        if self.normalise:
            values = volume.normalise(values)
        if self.spacing is not None:
            values, affine = volume.resample(values, affine, spacing=self.spacing, size=self.size)
        meta = {"filename_or_obj": str(filename), "original_channel_dim": 0, "space": "RAS"}
        return MetaTensor(torch.from_numpy(values[None]), affine=torch.from_numpy(affine), meta=meta)


class LoadVolumed(MapTransform):
    """Dictionary form of :class:`LoadVolume`, with the same options."""

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False, **options: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.load = LoadVolume(**options)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.load(data[key]) for key in self.key_iterator(data)}}
