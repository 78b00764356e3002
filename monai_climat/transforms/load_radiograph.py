"""Load a 2D image the way a viewer shows it."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from monai_climat.data.images.radiograph import read_radiograph


class LoadRadiograph(Transform):
    """Load DICOM, PNG, JPEG or TIFF as a float32 MetaTensor of 1 x rows x columns, upright and with bone bright.

    DICOM goes through its modality LUT, its VOI LUT or window, and its polarity. Then
    ``x = (x - min) / (max - min)``, so the encoding makes no difference. The affine holds the pixel spacing, and
    ``meta["spacing_known"]`` says whether the file gave one. The result does not depend on itk being installed.

    Args:
        colour: give 3 x rows x columns, keeping a photograph's colours.

    Example:
        >>> image = LoadRadiograph()("knee.dcm")  # doctest: +SKIP
    """

    def __init__(self, *, colour: bool = False) -> None:
        self.colour = colour

    def __call__(self, filename: str | Path) -> MetaTensor:
        image = read_radiograph(filename, colour=self.colour)
        affine = torch.diag(torch.tensor([*(image.spacing or (1, 1)), 1, 1], dtype=torch.float64))
        meta = {"filename_or_obj": str(filename), "original_channel_dim": 0, "spacing_known": bool(image.spacing)}
        return MetaTensor(torch.from_numpy(image.pixels), affine=affine, meta=meta)


class LoadRadiographd(MapTransform):
    """Dictionary form of :class:`LoadRadiograph`."""

    def __init__(self, keys: KeysCollection, *, colour: bool = False, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.load = LoadRadiograph(colour=colour)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.load(data[key]) for key in self.key_iterator(data)}}
